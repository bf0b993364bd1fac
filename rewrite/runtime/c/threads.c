/* The threads that share a kernel's work.
 *
 * TVM's own pool is one for each calling thread, pins them all to the same cores, and hangs after a
 * fork. This is one for a session. The caller takes any part that its worker has not begun. */
#include "internal.h"

#include <dlfcn.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

enum { MOST_THREADS = 1024, SPIN_NANOSECONDS = 1000000 };

typedef struct {
    void *barrier;
    int32_t count;
} Parts;
typedef int (*Task)(int part, Parts *parts, void *data);
typedef int (*Launch)(Task task, void *data, int count);

typedef struct {
    atomic_bool has_part;
    Team *team;
    pthread_t thread;
    bool is_started;
    char own_cache_line[64];
} Worker;

struct Team {
    Parts parts;
    Task task;
    void *data;
    void (*raise)(const char *);
    pid_t process; /* that has the workers */
    atomic_bool is_busy, has_failed, is_ending;
    atomic_int unfinished, sleepers;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    Worker workers[]; /* the first stands for the caller */
};

static _Thread_local Team *current;

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void take_part(Team *team, int part) {
    if (!atomic_exchange(&team->workers[part].has_part, false)) return;
    if (team->task(part, &team->parts, team->data)) team->has_failed = true;
    team->unfinished--;
}

static void *work(void *argument) {
    Worker *worker = argument;
    Team *team = worker->team;
    while (!team->is_ending) {
        for (int64_t end = nanoseconds() + SPIN_NANOSECONDS; !worker->has_part && nanoseconds() < end;)
            sched_yield();
        if (!worker->has_part) {
            pthread_mutex_lock(&team->lock);
            team->sleepers++;
            if (!worker->has_part && !team->is_ending) pthread_cond_wait(&team->wake, &team->lock);
            team->sleepers--;
            pthread_mutex_unlock(&team->lock);
        }
        take_part(team, (int)(worker - team->workers));
    }
    return NULL;
}

static void start_workers(Team *team) {
    team->process = getpid();
    team->sleepers = 0;
    pthread_mutex_init(&team->lock, NULL);
    pthread_cond_init(&team->wake, NULL);
    for (Worker *worker = team->workers + 1; worker < team->workers + team->parts.count; worker++) {
        worker->team = team;
        worker->is_started = !pthread_create(&worker->thread, NULL, work, worker);
    }
}

static void wake_workers(Team *team) {
    pthread_mutex_lock(&team->lock);
    pthread_cond_broadcast(&team->wake);
    pthread_mutex_unlock(&team->lock);
}

static int launch(Task task, void *data, int count) {
    (void)count; /* a kernel shares its loop among however many parts there are */
    Team *team = current;
    if (!team || team->parts.count == 1 || atomic_exchange(&team->is_busy, true))
        return task(0, &(Parts){NULL, 1}, data);
    if (team->process != getpid()) start_workers(team);
    team->task = task;
    team->data = data;
    team->has_failed = false;
    team->unfinished = team->parts.count;
    for (int part = 0; part < team->parts.count; part++) team->workers[part].has_part = true;
    if (team->sleepers) wake_workers(team);
    for (int part = 0; part < team->parts.count; part++) take_part(team, part);
    while (team->unfinished) sched_yield();
    bool has_failed = team->has_failed;
    team->is_busy = false;
    if (has_failed) team->raise("a kernel failed in one of its threads");
    return -has_failed;
}

static int cores(void) {
    const char *asked = getenv("TVM_NUM_THREADS");
    if (asked && atoi(asked) > 0) return atoi(asked);
#ifdef __linux__
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed)) {
        FILE *file = fopen("/sys/devices/system/cpu/smt/active", "re");
        bool has_two_threads_each = file && fgetc(file) == '1';
        if (file) fclose(file);
        return has_two_threads_each ? (CPU_COUNT(&allowed) + 1) / 2 : CPU_COUNT(&allowed);
    }
#endif
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

Team *team_new(int threads, void (*raise)(const char *)) {
    int count = threads ? threads : cores();
    if (count < 1 || count > MOST_THREADS) {
        fail("the number of threads must be from 1 to %d, not %d", MOST_THREADS, count);
        return NULL;
    }
    Team *team = zeroed(1, sizeof *team + count * sizeof(Worker));
    if (team) {
        team->parts.count = count;
        team->raise = raise;
    }
    return team;
}

void team_serve(Team *team, void *library) {
    current = team;
    /* TVM sets this pointer whenever it loads the library. */
    _Atomic(Launch) *slot = library ? dlsym(library, "__TVMBackendParallelLaunch") : NULL;
    if (slot && *slot != launch) *slot = launch;
}

void team_free(Team *team) {
    if (team && team->process == getpid()) {
        team->is_ending = true;
        wake_workers(team);
        for (int i = 1; i < team->parts.count; i++)
            if (team->workers[i].is_started) pthread_join(team->workers[i].thread, NULL);
    }
    free(team);
}

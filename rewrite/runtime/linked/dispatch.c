/* Linked into a library that has kernels for particular CPUs, and chooses them as it loads. It is
 * both C and C++. Before it come `cpu_names` and `needs`, and after it a KERNEL for each name. */
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

enum { CPU_COUNT = sizeof cpu_names / sizeof *cpu_names, NEED_COUNT = sizeof needs / sizeof *needs };

static int chosen = -1;
static char refusal[768];

static int is_met(const Need *need) {
#ifdef __x86_64__
    unsigned words[4], saved = 0, high;
    __cpuid(1, words[0], words[1], words[2], words[3]);
    if (words[2] >> 27 & 1) __asm__("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
    return (saved & need->registers) == need->registers &&
           __get_cpuid_count(need->leaf, need->subleaf, words, words + 1, words + 2, words + 3) &&
           words[need->word] >> need->bit & 1;
#else
    return getauxval(need->word ? AT_HWCAP2 : AT_HWCAP) >> need->bit & 1;
#endif
}

static int can_run(int cpu) {
    int lacking = 0;
    snprintf(refusal, 200, "the library is built for %s, and this CPU lacks", cpu_names[cpu]);
    for (const Need *need = needs; need < needs + NEED_COUNT; need++)
        if (need->cpus >> cpu & 1 && !is_met(need))
            strcat(strcat(refusal, lacking++ ? ", " : " "), need->name);
    return !lacking;
}

/* The best come first. */
__attribute__((constructor)) static void choose(void) {
    const char *asked = getenv("ONNX_REWRITE_CPU");
    for (int cpu = CPU_COUNT - 1; cpu >= 0; cpu--)
        if (asked && !strcmp(asked, cpu_names[cpu]) && can_run(cpu)) chosen = cpu;
    for (int cpu = 0; cpu < CPU_COUNT && chosen < 0; cpu++)
        if (can_run(cpu)) chosen = cpu;
}

EXPORTED const char *onnx_rewrite_refusal_of_cpu(void) { return chosen < 0 ? refusal : NULL; }

#ifdef FOR_RELAY
#define PARAMETERS (void *a, void *b, int32_t c, void *d, void *e, void *f)
#define ARGUMENTS (a, b, c, d, e, f)
#else
#define PARAMETERS (void *a, void *b, int32_t c, void *d)
#define ARGUMENTS (a, b, c, d)
#endif

typedef int Kernel PARAMETERS;

#define KERNEL(name, ...)                                                                          \
    DECLARED Kernel __VA_ARGS__;                                                                   \
    EXPORTED int name PARAMETERS {                                                                 \
        static Kernel *const each[] = {__VA_ARGS__};                                               \
        return chosen < 0 ? raise_error("RuntimeError", refusal) : each[chosen] ARGUMENTS;         \
    }

/* Relay's graph executor and virtual machine, through the C interface of TVM before 0.20. */
#include "internal.h"

#include <dlfcn.h>

enum { NUMBER = 0, DEVICE = 6, TEXT = 11, TENSOR = 13, MOST_ARGUMENTS = 6 };

typedef union {
    int64_t number;
    void *object;
    const char *text;
    DLDevice device;
} Value;

static struct {
    int (*load)(const char *path, const char *format, void **module);
    int (*method)(void *module, const char *name, int searches_imports, void **function);
    int (*call)(void *function, Value *arguments, int *kinds, int count, Value *result, int *kind);
    int (*drop)(void *object);
    int (*from_dlpack)(DLManagedTensor *, void **tensor);
    int (*copy_out)(void *tensor, void *data, size_t bytes);
    int (*drop_tensor)(void *tensor);
    const char *(*error)(void);
    void (*raise)(const char *message);
} tvm;

static const char *const symbols[] = {
    "TVMModLoadFromFile", "TVMModGetFunction",   "TVMFuncCall",  "TVMObjectFree",
    "TVMArrayFromDLPack", "TVMArrayCopyToBytes", "TVMArrayFree", "TVMGetLastError",
    "TVMAPISetLastError", NULL,
};

/* The compiler has a runtime of its own, with the same symbols, and a process takes only one. */
static bool bind(const char *const *tvm_files) {
    static bool is_bound;
    if (is_bound || dlsym(RTLD_DEFAULT, "TVMFuncCall"))
        return is_bound = is_bound || tvm_symbols(RTLD_DEFAULT, symbols, &tvm);
    void *library = tvm_library(tvm_files, RTLD_LOCAL);
    return is_bound = library && tvm_symbols(library, symbols, &tvm);
}

static void drop(void *object) { tvm.drop(object); }

static void drop_tensor(void *tensor) { tvm.drop_tensor(tensor); }

static void raise_error(const char *message) { tvm.raise(message); }

/* TVM's message has a stack around the line that tells, which ends in the cause. */
static bool succeeds(int status) {
    static const char *const leads[] = {"Error: ", "Assert fail: ", "(-1 vs. 0) : "};
    if (!status) return true;
    const char *cause = tvm.error(), *found;
    for (size_t i = 0; i < sizeof leads / sizeof *leads; i++)
        while ((found = strstr(cause, leads[i]))) cause = found + strlen(leads[i]);
    return fail("%.*s", (int)strcspn(cause, "\n"), cause);
}

static bool call(void *module, const char *name, Value *arguments, int *kinds, size_t count,
                 Value *result) {
    void *function;
    Value unused;
    int kind;
    if (!succeeds(tvm.method(module, name, 0, &function))) return false;
    if (!function) return fail("it is not a library of Relay, as it lacks '%s'", name);
    int status = tvm.call(function, arguments, kinds, (int)count, result ? result : &unused, &kind);
    bool is_done = succeeds(status);
    drop(function);
    return is_done;
}

static void *load(const char *path) {
    void *module;
    return succeeds(tvm.load(path, "", &module)) ? module : NULL;
}

/* Both executors copy it to their device. */
static void *import_tensor(const Session *session, Tensor *tensor) {
    (void)session;
    DLDataType *dtype = &tensor->managed.tensor.dtype;
    if (dtype->code == DL_BOOL) *dtype = (DLDataType){DL_UINT, 1, 1};
    void *imported;
    if (!succeeds(tvm.from_dlpack(&tensor->managed, &imported))) return NULL;
    tensor_retain(tensor);
    return imported;
}

static bool is_graph(const Session *session) { return !strcmp(session->manifest.executor, "graph"); }

static bool set_input(void *machine, const char *how, const char *name, void *tensor) {
    Value arguments[] = {{.text = name}, {.object = tensor}};
    return call(machine, how, arguments, (int[]){TEXT, TENSOR}, 2, NULL);
}

static bool give_weights(const Session *session, void *graph) {
    const Manifest *manifest = &session->manifest;
    const char *how = manifest->device == DL_CPU ? "set_input_zero_copy" : "set_input";
    const char *const *names = manifest->tvm_names + manifest->ports.input_count;
    for (size_t i = 0; i < manifest->weight_count; i++)
        if (!set_input(graph, how, names[i], session->weights[i])) return false;
    return true;
}

/* Its pool would keep a buffer of every size that it has seen. */
static bool give_devices(const Session *session, void *machine) {
    int32_t device = session->manifest.device;
    Value devices[] = {{device}, {0}, {NAIVE_ALLOCATOR}, {DL_CPU}, {0}, {NAIVE_ALLOCATOR}};
    return call(machine, "init", devices, (int[MOST_ARGUMENTS]){0}, device == DL_CPU ? 3 : 6, NULL);
}

static void *start(const Session *session) {
    bool graph = is_graph(session);
    Value device = {.device = {session->manifest.device, 0}}, machine;
    const char *maker = graph ? "default" : "vm_load_executable";
    if (!call(session->module, maker, &device, (int[]){DEVICE}, graph, &machine)) return NULL;
    if ((graph ? give_weights : give_devices)(session, machine.object)) return machine.object;
    drop(machine.object);
    return NULL;
}

static bool run_graph(const Manifest *manifest, void *machine, void *const *tensors) {
    for (size_t i = 0; i < manifest->ports.input_count; i++)
        if (!set_input(machine, "set_input", manifest->tvm_names[i], tensors[i])) return false;
    return call(machine, "run", NULL, NULL, 0, NULL);
}

static bool run_vm(const Manifest *manifest, void *machine, void *const *tensors) {
    size_t count = 1 + manifest->ports.input_count + manifest->weight_count;
    Value *arguments = zeroed(count, sizeof *arguments);
    int *kinds = zeroed(count, sizeof *kinds);
    for (size_t i = 0; arguments && kinds && i < count; i++) {
        arguments[i] = i ? (Value){.object = tensors[i - 1]} : (Value){.text = "main"};
        kinds[i] = i ? TENSOR : TEXT;
    }
    bool is_done = arguments && kinds && call(machine, "set_input", arguments, kinds, count, NULL) &&
                   call(machine, "invoke_stateful", arguments, kinds, 1, NULL);
    free(arguments);
    free(kinds);
    return is_done;
}

/* A copy, as the graph executor writes the next run's outputs over these. */
static bool copy_output(void *machine, size_t index, Tensor **output) {
    Value result;
    if (!call(machine, "get_output", &(Value){(int64_t)index}, (int[]){NUMBER}, 1, &result))
        return false;
    const DLTensor *its = result.object;
    Tensor *copy = *output = tensor_new(its->dtype, its->ndim, its->shape);
    bool is_done = copy && (!copy->bytes || succeeds(tvm.copy_out(result.object, copy->owner, copy->bytes)));
    drop_tensor(result.object);
    return is_done;
}

static bool run(Session *session, void *machine, void *const *tensors, Tensor **outputs) {
    if (!(is_graph(session) ? run_graph : run_vm)(&session->manifest, machine, tensors)) return false;
    for (size_t i = 0; i < session->manifest.ports.output_count; i++)
        if (!copy_output(machine, i, &outputs[i])) return false;
    return true;
}

const Engine relay_engine = {bind, load, import_tensor, start, run, drop, drop_tensor, raise_error};

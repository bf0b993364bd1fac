/* Relax's virtual machine, through the C interface of tvm-ffi. */
#include "internal.h"

#include <dlfcn.h>

enum { RUNS_BETWEEN_CLEARINGS = 64 };

static struct {
    int (*global)(const FFIBytes *name, void **function);
    int (*call)(void *function, FFIAny *arguments, int32_t count, FFIAny *result);
    int (*drop)(void *object);
    int (*from_dlpack)(DLManagedTensor *, int32_t alignment, int32_t is_dense, void **tensor);
    void (*take_error)(void **error);
    void (*raise)(const char *kind, const char *message);
} ffi;

static const char *const symbols[] = {
    "TVMFFIFunctionGetGlobal", "TVMFFIFunctionCall",        "TVMFFIObjectDecRef",
    "TVMFFITensorFromDLPack",  "TVMFFIErrorMoveFromRaised", "TVMFFIErrorSetRaisedFromCStr",
    NULL,
};

static bool has_relay(void) {
    void *runtime = dlopen("libtvm_runtime.so", RTLD_LAZY | RTLD_NOLOAD);
    return dlsym(runtime ? runtime : RTLD_DEFAULT, "TVMFuncCall");
}

static bool bind(const char *const *tvm_files) {
    static bool is_bound;
    if (!is_bound && has_relay()) return fail("this process has a TVM with Relay, and takes no other");
    void *library = is_bound ? NULL : tvm_library(tvm_files, RTLD_GLOBAL);
    return is_bound = is_bound || (library && tvm_symbols(library, symbols, &ffi));
}

static void drop(void *object) { ffi.drop(object); }

static void raise_error(const char *message) { ffi.raise("RuntimeError", message); }

static FFIAny number(int64_t value) { return (FFIAny){FFI_INT, 0, {.number = value}}; }

static FFIAny text(const char *value) { return (FFIAny){FFI_RAW_STRING, 0, {.text = value}}; }

static FFIAny object(void *value) { return (FFIAny){((int32_t *)value)[2], 0, {.object = value}}; }

static bool succeeds(int status) {
    if (!status) return true;
    void *error;
    ffi.take_error(&error);
    const FFIBytes *message = FFI_CONTENT(FFIBytes, error) + 1;
    fail("%.*s", (int)message->size, message->data);
    drop(error);
    return false;
}

/* Gives up `function`. */
static bool call(void *function, FFIAny *arguments, size_t count, FFIAny *result) {
    *result = (FFIAny){0};
    if (!function) return false;
    bool is_done = succeeds(ffi.call(function, arguments, (int32_t)count, result));
    drop(function);
    return is_done;
}

static void *global(const char *name) {
    void *function = NULL;
    if (succeeds(ffi.global(&(FFIBytes){name, strlen(name)}, &function)) && !function)
        fail("TVM's runtime lacks %s", name);
    return function;
}

static void *object_from(void *function, FFIAny *arguments, size_t count) {
    FFIAny result;
    if (!call(function, arguments, count, &result)) return NULL;
    if (result.type >= FFI_FIRST_OBJECT) return result.as.object;
    fail("it is not a library of Relax");
    return NULL;
}

static void *method(void *module, const char *name) {
    FFIAny arguments[] = {object(module), text(name), {FFI_BOOL, 0, {0}}};
    return object_from(global("ffi.ModuleGetFunction"), arguments, 3);
}

static void *load(const char *path) {
    return object_from(global("ffi.ModuleLoadFromFile"), (FFIAny[]){text(path)}, 1);
}

/* Gives up `tensor`. */
static void *moved(void *tensor, int32_t device) {
    if (FFI_CONTENT(DLTensor, tensor)->device.type == device) return tensor;
    FFIAny arguments[] = {object(tensor), number(device), number(0)};
    void *copy = object_from(global("vm.builtin.to_device"), arguments, 3);
    drop(tensor);
    return copy;
}

static void *import_tensor(const Session *session, Tensor *tensor) {
    void *imported;
    if (!succeeds(ffi.from_dlpack(&tensor->managed, 0, 0, &imported))) return NULL;
    tensor_retain(tensor);
    return moved(imported, session->manifest.device);
}

/* As a cache that grows in place has behind each head. */
static bool has_room(const DLTensor *tensor) {
    return tensor->ndim == 4 && tensor->strides && tensor->shape[2] && tensor->shape[3] &&
           tensor->strides[1] > tensor->shape[2] * tensor->shape[3];
}

/* Gives up `result`. */
static Tensor *exported(void *result) {
    if (object(result).type != FFI_TENSOR) {
        fail("an output of the library is not a tensor");
        drop(result);
        return NULL;
    }
    if (!(result = moved(result, DL_CPU))) return NULL;
    const DLTensor *its = FFI_CONTENT(DLTensor, result);
    Tensor *tensor =
        tensor_over((char *)its->data + its->byte_offset, its->dtype, its->ndim, its->shape);
    if (!tensor) return drop(result), NULL;
    if (has_room(its)) tensor->managed.tensor.strides = its->strides;
    tensor->owner = result;
    tensor->drop_owner = drop;
    return tensor;
}

static void *start(const Session *session) {
    int32_t device = session->manifest.device;
    FFIAny pooled = number(POOLED_ALLOCATOR), nothing;
    FFIAny devices[] = {number(device), number(0), pooled, number(DL_CPU), number(0), pooled};
    void *machine = object_from(method(session->module, "vm_load_executable"), NULL, 0);
    size_t count = device == DL_CPU ? 3 : 6;
    if (!machine || call(method(machine, "vm_initialization"), devices, count, &nothing))
        return machine;
    drop(machine);
    return NULL;
}

/* TVM's pool spares a run the page faults, but keeps a buffer of every size that it has seen. It
 * is emptied when the inputs change in size, and now and then for sizes that the data decides. */
static bool trim_pool(Session *session, void *const *inputs) {
    uint64_t sizes = 0;
    for (size_t i = 0; i < session->manifest.ports.input_count; i++) {
        const DLTensor *input = FFI_CONTENT(DLTensor, inputs[i]);
        for (int32_t axis = 0; axis < input->ndim; axis++)
            sizes = sizes * 1000003 + input->shape[axis];
    }
    bool is_due = ++session->runs % RUNS_BETWEEN_CLEARINGS == 0;
    bool is_of_use = atomic_exchange(&session->last_sizes, sizes) == sizes;
    is_of_use |= atomic_exchange(&session->has_spare_state, false);
    if (is_of_use && !is_due) return true;
    FFIAny nothing;
    return call(global("vm.builtin.memory_manager.clear"), NULL, 0, &nothing);
}

/* Gives up `result`. */
static bool unpack(void *result, Tensor **outputs, size_t count) {
    FFIAny arguments[] = {object(result), number(0)};
    if (arguments[0].type != FFI_ARRAY && count == 1) return (*outputs = exported(result)) != NULL;
    size_t done = 0;
    for (; done < count; done++) {
        arguments[1] = number(done);
        void *item = object_from(global("ffi.ArrayGetItem"), arguments, 2);
        if (!item || !(outputs[done] = exported(item))) break;
    }
    drop(result);
    return done == count;
}

static bool run(Session *session, void *machine, void *const *tensors, Tensor **outputs) {
    const Manifest *manifest = &session->manifest;
    size_t count = manifest->ports.input_count + manifest->weight_count;
    FFIAny *arguments = trim_pool(session, tensors) ? zeroed(count, sizeof *arguments) : NULL;
    if (!arguments) return false;
    for (size_t i = 0; i < count; i++) arguments[i] = object(tensors[i]);
    void *result = object_from(method(machine, "main"), arguments, count);
    free(arguments);
    return result && unpack(result, outputs, manifest->ports.output_count);
}

const Engine relax_engine = {bind, load, import_tensor, start, run, drop, drop, raise_error};

/* Open a library, and lend each run one of TVM's executors. */
#include "internal.h"

#include <dlfcn.h>
#include <unistd.h>

static const Engine *engine_of(const char *executor) {
    if (!strcmp(executor, "relax_vm")) return &relax_engine;
    if (!strcmp(executor, "relay_vm") || !strcmp(executor, "graph")) return &relay_engine;
    fail("its manifest names the executor '%s', which this runtime does not have", executor);
    return NULL;
}

static bool bind(const Engine *engine, const char *const *tvm_files) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    bool is_bound = engine->bind(tvm_files);
    pthread_mutex_unlock(&lock);
    return is_bound;
}

static bool load_code(Session *session, const char *library, const char *const *tvm_files) {
    char *name = loadable_name(library);
    if (!name) return false;
    if (bind(session->engine, tvm_files) && (session->module = session->engine->load(name)))
        session->library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (!session->library) {
        const char *cause = onnx_rewrite_last_error(), *named = strstr(cause, name);
        for (; named; named = strstr(cause, name)) cause = named + strlen(name);
        fail("cannot load %s, which TVM %s built: %s", library, session->manifest.tvm_version,
             cause + strspn(cause, ": "));
    }
    free(name);
    if (!session->library) return false;
    const char *(*refusal)(void) = dlsym(session->library, "onnx_rewrite_refusal_of_cpu");
    return !(refusal && refusal()) || fail("%s: %s", library, refusal());
}

static bool load_weights(Session *session, const char *library) {
    size_t count = session->manifest.weight_count;
    if (!count) return true;
    char *path = formatted("%s.weights.npz", library);
    Tensor **arrays = zeroed(count, sizeof *arrays);
    session->weights = zeroed(count, sizeof *session->weights);
    bool is_done = path && arrays && session->weights &&
                   weights_read(path, &session->weights_file, arrays, count);
    for (size_t i = 0; is_done && i < count; i++)
        is_done = (session->weights[i] = session->engine->import_tensor(session, arrays[i]));
    tensors_free(arrays, count);
    free(path);
    return is_done;
}

static void dismiss(Session *session, Idle *idle) {
    if (idle && idle->machine) session->engine->drop(idle->machine);
    free(idle);
}

static Idle *borrow(Session *session) {
    pthread_mutex_lock(&session->lock);
    Idle *idle = session->idle;
    if (idle)
        session->idle = idle->next;
    else if ((idle = zeroed(1, sizeof *idle)))
        idle->machine = session->engine->start(session); /* it fills caches of the module */
    pthread_mutex_unlock(&session->lock);
    if (idle && idle->machine) return idle;
    dismiss(session, idle);
    return NULL;
}

static void give_back(Session *session, Idle *idle) {
    pthread_mutex_lock(&session->lock);
    idle->next = session->idle;
    session->idle = idle;
    pthread_mutex_unlock(&session->lock);
}

Session *onnx_rewrite_open_library(const char *library, const char *const *tvm_files, int threads) {
    if (!library || !tvm_files) return fail("the library or TVM's files are NULL"), NULL;
    Session *session = zeroed(1, sizeof *session);
    if (!session) return NULL;
    session->references = 1;
    pthread_mutex_init(&session->lock, NULL);
    if (manifest_read(library, &session->manifest) &&
        (session->engine = engine_of(session->manifest.executor)) &&
        (session->team = team_new(threads, session->engine->raise)) &&
        load_code(session, library, tvm_files) && load_weights(session, library) &&
        (session->idle = borrow(session)))
        return session;
    onnx_rewrite_close(session);
    return NULL;
}

Session *onnx_rewrite_open(const char *bundle, int threads) {
    if (!bundle) return fail("the bundle is NULL"), NULL;
    char *library = formatted("%s/model.so", bundle);
    char *files[] = {formatted("%s/libtvm_ffi.so", bundle), formatted("%s/libtvm_runtime.so", bundle),
                     formatted("%s/libtvm_runtime_extra.so", bundle)};
    Session *session = NULL;
    if (library && files[0] && files[1] && files[2]) {
        const char *present[] = {files[0], files[1], access(files[2], F_OK) ? NULL : files[2], NULL};
        session = onnx_rewrite_open_library(library, present, threads);
    }
    for (size_t i = 0; i < 3; i++) free(files[i]);
    free(library);
    return session;
}

const onnx_rewrite_description *onnx_rewrite_describe(const Session *session) {
    if (!session) return fail("the session is NULL"), NULL;
    return &session->manifest.ports;
}

void onnx_rewrite_close(Session *session) {
    if (!session || --session->references) return;
    for (Idle *next; session->idle; session->idle = next) {
        next = session->idle->next;
        dismiss(session, session->idle);
    }
    team_free(session->team);
    for (size_t i = 0; session->weights && i < session->manifest.weight_count; i++)
        if (session->weights[i]) session->engine->drop_tensor(session->weights[i]);
    if (session->module) session->engine->drop(session->module);
    if (session->library) dlclose(session->library);
    unmap_file(&session->weights_file);
    manifest_free(&session->manifest);
    pthread_mutex_destroy(&session->lock);
    free(session->weights);
    free(session);
}

static bool compute(Session *session, void *const *arguments, Tensor **outputs) {
    Idle *idle = borrow(session);
    if (!idle) return false;
    team_serve(session->team, session->library);
    bool is_done = session->engine->run(session, idle->machine, arguments, outputs);
    team_serve(NULL, NULL);
    (is_done ? give_back : dismiss)(session, idle); /* Relay's VM keeps the frames of a failure */
    return is_done;
}

static bool run_on(Session *session, Tensor *const *inputs, Tensor **outputs) {
    size_t count = session->manifest.ports.input_count, weights = session->manifest.weight_count;
    void **arguments = zeroed(count + weights, sizeof *arguments);
    if (!arguments) return false;
    for (size_t i = 0; i < weights; i++) arguments[count + i] = session->weights[i];
    size_t ready = 0;
    while (ready < count && (arguments[ready] = session->engine->import_tensor(session, inputs[ready])))
        ready++;
    bool is_done = ready == count && compute(session, arguments, outputs);
    while (ready) session->engine->drop_tensor(arguments[--ready]);
    free(arguments);
    return is_done;
}

Outputs *session_run(Session *session, Tensor *const *inputs) {
    const onnx_rewrite_description *ports = &session->manifest.ports;
    Outputs *outputs = has_all_inputs(ports, inputs) ? zeroed(1, sizeof *outputs) : NULL;
    if (!outputs) return NULL;
    onnx_rewrite_tensor *shown = zeroed(ports->output_count, sizeof *shown);
    Tensor **tensors = zeroed(ports->output_count, sizeof *tensors);
    *outputs = (Outputs){{ports->output_count, shown}, session, tensors};
    session->references++;
    if (!shown || !tensors || !run_on(session, inputs, tensors)) {
        onnx_rewrite_release(&outputs->shown);
        return NULL;
    }
    for (size_t i = 0; i < ports->output_count; i++) {
        const DLTensor *its = &tensors[i]->managed.tensor;
        shown[i] = (onnx_rewrite_tensor){ports->outputs[i].name, dtype_name(its->dtype), its->ndim,
                                         its->shape, its->data, tensors[i]->bytes, its->strides};
    }
    return outputs;
}

onnx_rewrite_outputs *onnx_rewrite_run(Session *session, const onnx_rewrite_tensor *given,
                                       size_t count) {
    const onnx_rewrite_description *ports = onnx_rewrite_describe(session);
    Tensor **inputs = ports ? zeroed(ports->input_count, sizeof *inputs) : NULL;
    if (!inputs) return NULL;
    Outputs *outputs = take_inputs(ports, given, count, inputs) ? session_run(session, inputs) : NULL;
    tensors_free(inputs, ports->input_count);
    return outputs ? &outputs->shown : NULL;
}

void onnx_rewrite_release(onnx_rewrite_outputs *shown) {
    Outputs *outputs = (Outputs *)shown;
    if (!outputs) return;
    tensors_free(outputs->tensors, shown->count);
    onnx_rewrite_close(outputs->session);
    free((void *)shown->tensors);
    free(outputs);
}

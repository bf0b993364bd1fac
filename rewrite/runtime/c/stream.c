/* Feed a run's outputs to the next. They stay where TVM has put them, and are never copied. */
#include "internal.h"

#include <dlfcn.h>

static const char PAST[] = "past_key_values.", PRESENT[] = "present.";

struct onnx_rewrite_stream {
    Session *session;
    pthread_mutex_t lock;
    const Port **feeders; /* for each input, the output that feeds it, or NULL */
    Tensor **kept;        /* for each input; NULL before the first run */
    size_t steps;
    void (*let_caches_grow)(int); /* the library's, if it has one and this stream may use it */
};
typedef onnx_rewrite_stream Stream;

static bool is_cache_pair(const Port *input, const Port *output) {
    return !strncmp(input->name, PAST, strlen(PAST)) &&
           !strncmp(output->name, PRESENT, strlen(PRESENT)) &&
           !strcmp(input->name + strlen(PAST), output->name + strlen(PRESENT));
}

static bool carry(Stream *stream, const onnx_rewrite_carry *pair) {
    const onnx_rewrite_description *ports = &stream->session->manifest.ports;
    long in = port_named(ports->inputs, ports->input_count, pair->input, "input");
    long out = in < 0 ? in : port_named(ports->outputs, ports->output_count, pair->output, "output");
    if (out < 0) return false;
    const Port *input = &ports->inputs[in], *output = stream->feeders[in] = &ports->outputs[out];
    if (!is_cache_pair(input, output) && !strncmp(output->name, PRESENT, strlen(PRESENT)))
        stream->let_caches_grow = NULL; /* only its own input can take a cache with room */
    if (strcmp(input->dtype, output->dtype) || (output->rank >= 0 && output->rank != input->rank))
        return fail("the output '%s' cannot feed the input '%s': it is %s of rank %d, and not %s of "
                    "rank %d", output->name, input->name, output->dtype, output->rank, input->dtype,
                    input->rank);
    return true;
}

static bool carry_caches(Stream *stream) {
    const onnx_rewrite_description *ports = &stream->session->manifest.ports;
    size_t found = 0;
    for (const Port *in = ports->inputs; in < ports->inputs + ports->input_count; in++)
        for (const Port *out = ports->outputs; out < ports->outputs + ports->output_count; out++) {
            if (!is_cache_pair(in, out)) continue;
            if (!carry(stream, &(onnx_rewrite_carry){in->name, out->name})) return false;
            found++;
        }
    return found || fail("the model has no input %sX with an output %sX, so name what the stream "
                         "carries", PAST, PRESENT);
}

Stream *onnx_rewrite_open_stream(Session *session, const onnx_rewrite_carry *carries, size_t count) {
    const onnx_rewrite_description *ports = onnx_rewrite_describe(session);
    Stream *stream = ports ? zeroed(1, sizeof *stream) : NULL;
    if (!stream) return NULL;
    session->references++;
    stream->session = session;
    stream->let_caches_grow = dlsym(session->library, "onnx_rewrite_let_caches_grow");
    pthread_mutex_init(&stream->lock, NULL);
    stream->feeders = zeroed(ports->input_count, sizeof *stream->feeders);
    stream->kept = zeroed(ports->input_count, sizeof *stream->kept);
    bool is_open = stream->feeders && stream->kept && (carries || carry_caches(stream));
    for (size_t i = 0; is_open && carries && i < count; i++) is_open = carry(stream, &carries[i]);
    if (is_open) return stream;
    onnx_rewrite_close_stream(stream);
    return NULL;
}

/* The size of the dim of that name in the inputs that the caller feeds; -1 if they have none. */
static int64_t fed_size(const Stream *stream, Tensor *const *inputs, const char *name) {
    const onnx_rewrite_description *ports = &stream->session->manifest.ports;
    for (size_t i = 0; *name && i < ports->input_count; i++)
        for (int32_t axis = 0; !stream->feeders[i] && inputs[i] && axis < ports->inputs[i].rank; axis++)
            if (!strcmp(ports->inputs[i].dim_names[axis], name)) return inputs[i]->shape[axis];
    return -1;
}

static int64_t batch_size(const Stream *stream, Tensor *const *inputs) {
    for (size_t i = 0; i < stream->session->manifest.ports.input_count; i++)
        if (!stream->feeders[i] && inputs[i] && inputs[i]->managed.tensor.ndim)
            return inputs[i]->shape[0];
    return 1;
}

/* A dynamic dim is a length, which starts at 0, unless it is the batch or a fed input has it. */
static int64_t first_size(const Stream *stream, Tensor *const *inputs, size_t place, int32_t axis) {
    const Manifest *manifest = &stream->session->manifest;
    const Port *input = &manifest->ports.inputs[place];
    if (input->shape[axis] >= 0) return input->shape[axis];
    int64_t size = fed_size(stream, inputs, input->dim_names[axis]);
    if (size >= 0) return size;
    return axis == manifest_batch_axis(manifest, place) ? batch_size(stream, inputs) : 0;
}

static Tensor *first_state(const Stream *stream, Tensor *const *inputs, size_t place) {
    const Port *input = &stream->session->manifest.ports.inputs[place];
    int64_t *shape = zeroed(input->rank, sizeof *shape);
    DLDataType dtype;
    for (int32_t axis = 0; shape && axis < input->rank; axis++)
        shape[axis] = first_size(stream, inputs, place, axis);
    Tensor *zeros = NULL;
    if (shape && dtype_named(input->dtype, &dtype) && (zeros = tensor_new(dtype, input->rank, shape)))
        memset(zeros->owner, 0, zeros->bytes);
    free(shape);
    return zeros;
}

static Outputs *step(Stream *stream, Tensor **inputs) {
    const onnx_rewrite_description *ports = &stream->session->manifest.ports;
    for (size_t i = 0; i < ports->input_count; i++) {
        if (!stream->feeders[i] || inputs[i]) continue;
        inputs[i] = stream->kept[i] ? tensor_retain(stream->kept[i]) : first_state(stream, inputs, i);
        if (!inputs[i]) return NULL;
    }
    if (stream->let_caches_grow) stream->let_caches_grow(true);
    Outputs *outputs = session_run(stream->session, inputs);
    if (stream->let_caches_grow) stream->let_caches_grow(false);
    stream->steps++;
    for (size_t i = 0; outputs && i < ports->input_count; i++) {
        if (!stream->feeders[i]) continue;
        Tensor *made = outputs->tensors[stream->feeders[i] - ports->outputs];
        tensor_release(stream->kept[i]);
        stream->kept[i] = tensor_retain(made->bytes ? made : inputs[i]);
    }
    return outputs;
}

onnx_rewrite_outputs *onnx_rewrite_run_stream(Stream *stream, const onnx_rewrite_tensor *given,
                                              size_t count) {
    if (!stream) return fail("the stream is NULL"), NULL;
    const onnx_rewrite_description *ports = &stream->session->manifest.ports;
    Tensor **inputs = zeroed(ports->input_count, sizeof *inputs);
    Outputs *outputs = NULL;
    if (inputs && take_inputs(ports, given, count, inputs)) {
        pthread_mutex_lock(&stream->lock);
        outputs = step(stream, inputs);
        pthread_mutex_unlock(&stream->lock);
    }
    tensors_free(inputs, ports->input_count);
    return outputs ? &outputs->shown : NULL;
}

void onnx_rewrite_close_stream(Stream *stream) {
    if (!stream) return;
    tensors_free(stream->kept, stream->session->manifest.ports.input_count);
    /* After a prompt alone, the pool also holds that prompt's large temporaries. */
    if (stream->steps > 1) stream->session->has_spare_state = true;
    onnx_rewrite_close(stream->session);
    pthread_mutex_destroy(&stream->lock);
    free(stream->feeders);
    free(stream);
}

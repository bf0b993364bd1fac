/* Runs the model on the inputs in example.bin, and compares its outputs with onnxruntime's.
 *
 * usage: ./example [BUNDLE]
 * Exits 0 if they are right, 1 if not, and 4 if onnxruntime had no answer for one. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "onnx_rewrite.h"

static void stop(const char *why) {
    fprintf(stderr, "example: %s\n", why);
    exit(1);
}

static void *read_bytes(FILE *file, size_t bytes) {
    void *data = malloc(bytes + 1);
    if (!data || fread(data, 1, bytes, file) != bytes) stop("example.bin is damaged");
    return data;
}

/* Each tensor has its rank and its bytes as int64, the error that it may have as a double, its
 * dims, and its data. An error below 0 stands for no answer. */
static onnx_rewrite_tensor read_tensor(FILE *file, const onnx_rewrite_port *port, double *allowed) {
    struct {
        int64_t rank, bytes;
        double allowed;
    } head;
    if (fread(&head, sizeof head, 1, file) != 1) stop("example.bin is damaged");
    onnx_rewrite_tensor tensor = {port->name, port->dtype, (int32_t)head.rank, NULL, NULL, 0, NULL};
    tensor.shape = (const int64_t *)read_bytes(file, tensor.rank * sizeof(int64_t));
    tensor.data = read_bytes(file, tensor.bytes = (size_t)head.bytes);
    *allowed = head.allowed;
    return tensor;
}

static void free_tensor(onnx_rewrite_tensor tensor) {
    free((void *)tensor.shape);
    free((void *)tensor.data);
}

static double from_half(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = ldexp(exponent ? fraction + 1024 : 2 * fraction, exponent - 25);
    return (bits >> 15 ? -1 : 1) * (exponent == 31 ? NAN : size);
}

static double element(const char *dtype, const void *data, size_t i) {
#define READ(name, type) \
    if (!strcmp(dtype, name)) return (double)((const type *)data)[i]
    READ("float32", float);
    READ("float64", double);
    READ("int64", int64_t);
    READ("int32", int32_t);
    READ("int16", int16_t);
    READ("int8", int8_t);
    READ("uint64", uint64_t);
    READ("uint32", uint32_t);
    READ("uint16", uint16_t);
    if (!strcmp(dtype, "float16")) return from_half(((const uint16_t *)data)[i]);
    return ((const uint8_t *)data)[i];
}

/* The norm of their difference, where the right answer is finite. */
static double distance(const onnx_rewrite_tensor *got, const onnx_rewrite_tensor *want) {
    size_t count = 1;
    double sum = 0;
    if (got->rank != want->rank || got->bytes != want->bytes) return INFINITY;
    for (int32_t axis = 0; axis < got->rank; count *= (size_t)got->shape[axis++])
        if (got->shape[axis] != want->shape[axis]) return INFINITY;
    for (size_t i = 0; i < count; i++) {
        double right = element(got->dtype, want->data, i);
        if (isfinite(right)) sum += pow(element(got->dtype, got->data, i) - right, 2);
    }
    return sqrt(sum);
}

int main(int argc, char **argv) {
    char folder[4096], path[4200];
    const char *slash = strrchr(argv[0], '/');
    if (argc > 1)
        snprintf(folder, sizeof folder, "%s", argv[1]);
    else
        snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash - argv[0] + 1) : 0, argv[0]);

    onnx_rewrite_session *session = onnx_rewrite_open(folder, 0);
    if (!session) stop(onnx_rewrite_last_error());
    const onnx_rewrite_description *model = onnx_rewrite_describe(session);

    snprintf(path, sizeof path, "%s/example.bin", folder);
    FILE *file = fopen(path, "rb");
    onnx_rewrite_tensor *inputs = (onnx_rewrite_tensor *)calloc(model->input_count + 1, sizeof *inputs);
    double allowed;
    if (!file || !inputs) stop("cannot read example.bin");
    for (size_t i = 0; i < model->input_count; i++)
        inputs[i] = read_tensor(file, &model->inputs[i], &allowed);

    onnx_rewrite_outputs *outputs = onnx_rewrite_run(session, inputs, model->input_count);
    if (!outputs) stop(onnx_rewrite_last_error());

    int is_wrong = 0, is_unchecked = 0;
    for (size_t i = 0; i < outputs->count; i++) {
        onnx_rewrite_tensor want = read_tensor(file, &model->outputs[i], &allowed);
        if (allowed < 0) {
            is_unchecked = 1;
            printf("output %zu: not compared\n", i);
        } else {
            double off = distance(&outputs->tensors[i], &want);
            is_wrong |= !(off <= allowed);
            printf("output %zu: off by %.2g, where %.2g is allowed\n", i, off, allowed);
        }
        free_tensor(want);
    }
    puts(is_wrong ? "wrong" : is_unchecked ? "not verified" : "right");

    onnx_rewrite_release(outputs);
    for (size_t i = 0; i < model->input_count; i++) free_tensor(inputs[i]);
    free(inputs);
    fclose(file);
    onnx_rewrite_close(session);
    return is_wrong ? 1 : is_unchecked ? 4 : 0;
}

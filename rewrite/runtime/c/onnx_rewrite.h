/* Run a model that `onnx-rewrite compile` has built.
 *
 * Ownership: what you pass in is only read, and only during the call. What a call gives you is
 * yours until you close or release it, which you may do in any order.
 *
 * Threads: any number of threads may run one session at once. A stream takes one run at a time,
 * and makes the others wait.
 *
 * Errors: a call that fails gives NULL, and leaves the session or the stream as it was. */
#ifndef ONNX_REWRITE_H
#define ONNX_REWRITE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct onnx_rewrite_session onnx_rewrite_session;
typedef struct onnx_rewrite_stream onnx_rewrite_stream;

/* An input or an output of the model. */
typedef struct {
    const char *name;
    const char *dtype;            /* as numpy names it: "float32", "int64", "bool"; "" if unknown */
    int32_t rank;                 /* -1 if unknown */
    const int64_t *shape;         /* -1 for a dynamic dim */
    const char *const *dim_names; /* "" for a dim that has none */
} onnx_rewrite_port;

typedef struct {
    size_t input_count;
    const onnx_rewrite_port *inputs;
    size_t output_count;
    const onnx_rewrite_port *outputs;
} onnx_rewrite_description;

/* In row-major order. Its data needs no alignment. */
typedef struct {
    const char *name;
    const char *dtype;
    int32_t rank;
    const int64_t *shape;
    const void *data;
    size_t bytes;
    const int64_t *strides; /* NULL, but for a cache that a stream gives: then in elements */
} onnx_rewrite_tensor;

/* All outputs, in the order of the description. */
typedef struct {
    size_t count;
    const onnx_rewrite_tensor *tensors;
} onnx_rewrite_outputs;

/* `bundle` is the folder. One run uses up to `threads` threads; 0 is one for each core. */
onnx_rewrite_session *onnx_rewrite_open(const char *bundle, int threads);

/* For a library outside a bundle. `tvm_files` are the shared libraries of TVM's runtime, in the
 * order in which they load, and then NULL. */
onnx_rewrite_session *onnx_rewrite_open_library(const char *library, const char *const *tvm_files,
                                                int threads);

/* It belongs to the session. */
const onnx_rewrite_description *onnx_rewrite_describe(const onnx_rewrite_session *session);

/* The inputs go by their names, in any order. */
onnx_rewrite_outputs *onnx_rewrite_run(onnx_rewrite_session *session,
                                       const onnx_rewrite_tensor *inputs, size_t count);

void onnx_rewrite_release(onnx_rewrite_outputs *outputs);

/* Why this thread's last call failed. It holds until the thread's next call. */
const char *onnx_rewrite_last_error(void);

void onnx_rewrite_close(onnx_rewrite_session *session);

/* An input that a stream feeds with an output of the run before. */
typedef struct {
    const char *input;
    const char *output;
} onnx_rewrite_carry;

/* With NULL for `carries`, each input past_key_values.X is fed by the output present.X. A carried
 * input starts empty, or as zeros if it has no dynamic length. */
onnx_rewrite_stream *onnx_rewrite_open_stream(onnx_rewrite_session *session,
                                              const onnx_rewrite_carry *carries, size_t count);

/* A carried input that you give takes the place of the stream's own. An empty output leaves its
 * input as it was. */
onnx_rewrite_outputs *onnx_rewrite_run_stream(onnx_rewrite_stream *stream,
                                              const onnx_rewrite_tensor *inputs, size_t count);

void onnx_rewrite_close_stream(onnx_rewrite_stream *stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

/* What the runtime's files share. A function that gives false or NULL has called `fail`. */
#ifndef ONNX_REWRITE_INTERNAL_H
#define ONNX_REWRITE_INTERNAL_H

#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi.h"
#include "onnx_rewrite.h"

typedef onnx_rewrite_session Session;
typedef onnx_rewrite_port Port;

/* errors.c */

bool fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
void add_to_failure(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *zeroed(size_t count, size_t size);
char *formatted(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* json.c */

typedef struct Json {
    char *key, *text; /* of a member of an object; of a string */
    bool is_number, is_list;
    int64_t number;
    size_t count;
    struct Json *first, *next;
} Json;

Json *json_parse(const char *text);
const Json *json_member(const Json *object, const char *key); /* an empty value if it has none */
void json_free(Json *json);

/* files.c */

typedef struct {
    char *data;
    size_t size;
} Mapping;

bool map_file(const char *path, Mapping *mapping);
void unmap_file(Mapping *mapping);
char *loadable_name(const char *library);

/* tensors.c: a tensor in this machine's memory, which never changes once it is filled. */

typedef struct {
    DLManagedTensor managed;
    atomic_int references;
    size_t bytes;
    void *owner; /* of the data */
    void (*drop_owner)(void *);
    int64_t shape[];
} Tensor;

bool dtype_named(const char *name, DLDataType *dtype);
const char *dtype_name(DLDataType dtype);
bool bytes_of(DLDataType dtype, int32_t rank, const int64_t *shape, size_t *bytes);
Tensor *tensor_over(const void *data, DLDataType dtype, int32_t rank, const int64_t *shape);
Tensor *tensor_new(DLDataType dtype, int32_t rank, const int64_t *shape);
Tensor *tensor_copied(const void *data, DLDataType dtype, int32_t rank, const int64_t *shape);
Tensor *tensor_retain(Tensor *tensor);
void tensor_release(Tensor *tensor);
void tensors_free(Tensor **tensors, size_t count);

/* manifest.c */

typedef struct {
    Json *json;
    const char *executor, *tvm_version;
    int32_t device;
    onnx_rewrite_description ports;
    size_t weight_count;
    const char **tvm_names; /* of the inputs, and then of the weights */
} Manifest;

bool manifest_read(const char *library, Manifest *manifest);
long manifest_batch_axis(const Manifest *manifest, size_t input); /* -1 if it names none */
void manifest_free(Manifest *manifest);

/* requests.c */

long port_named(const Port *ports, size_t count, const char *name, const char *kind);
bool take_inputs(const onnx_rewrite_description *ports, const onnx_rewrite_tensor *given,
                 size_t count, Tensor **inputs);
bool has_all_inputs(const onnx_rewrite_description *ports, Tensor *const *inputs);

/* weights.c */

bool weights_read(const char *path, Mapping *file, Tensor **weights, size_t count);

/* threads.c */

typedef struct Team Team;

Team *team_new(int threads, void (*raise)(const char *));
void team_serve(Team *team, void *library); /* this thread's kernels; NULL ends it */
void team_free(Team *team);

/* relax.c, relay.c: a machine is one of TVM's executors, which takes one run at a time. */

typedef struct {
    bool (*bind)(const char *const *tvm_files);
    void *(*load)(const char *path);
    void *(*import_tensor)(const Session *, Tensor *);
    void *(*start)(const Session *);
    bool (*run)(Session *, void *machine, void *const *arguments, Tensor **outputs);
    void (*drop)(void *object); /* a module or a machine */
    void (*drop_tensor)(void *object);
    void (*raise)(const char *message);
} Engine;

extern const Engine relax_engine, relay_engine;

/* symbols.c */

void *tvm_library(const char *const *files, int visibility);
bool tvm_symbols(void *library, const char *const *names, void *functions);

/* session.c */

typedef struct Idle {
    void *machine;
    struct Idle *next;
} Idle;

struct onnx_rewrite_session {
    atomic_int references; /* its user's, and one for each stream and each set of outputs */
    Manifest manifest;
    const Engine *engine;
    void *module, *library; /* as TVM has it, and as dlopen does */
    Mapping weights_file;
    void **weights;
    Team *team;
    pthread_mutex_t lock; /* of `idle` */
    Idle *idle;
    atomic_uint_fast64_t last_sizes, runs;
    atomic_bool has_spare_state; /* a stream has given back what the next one will ask for first */
};

typedef struct {
    onnx_rewrite_outputs shown;
    Session *session;
    Tensor **tensors;
} Outputs;

Outputs *session_run(Session *session, Tensor *const *inputs);

#endif

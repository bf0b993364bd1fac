/* Misuses the C interface of the bundle argv[1], which has the model of test_bundle.py. */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "onnx_rewrite.h"

static onnx_rewrite_session *session;
static const int64_t ids[] = {1, 2, 3}, far[] = {1, 2, 40000}, three[] = {3}, two[] = {2};
static const float zeros[3];

static void refused(const void *result, const char *words) {
    if (result || !strstr(onnx_rewrite_last_error(), words)) {
        fprintf(stderr, "wanted '%s', got '%s'\n", words, onnx_rewrite_last_error());
        assert(0);
    }
}

static void refuses(onnx_rewrite_tensor given, const char *words) {
    onnx_rewrite_tensor inputs[] = {given, {"state", "float32", 1, three, zeros, sizeof zeros}};
    refused(onnx_rewrite_run(session, inputs, 2), words);
}

static void *abuse(void *unused) {
    for (int round = 0; round < 3; round++) {
        refuses((onnx_rewrite_tensor){"ids", "int64", 1, three, far, 24}, "the index 40000");
        refuses((onnx_rewrite_tensor){"ids", "int64", 1, two, ids, 16}, "must equal");
        refuses((onnx_rewrite_tensor){"ids", "int64", 1, three, ids, 16}, "has 16 bytes");
        refuses((onnx_rewrite_tensor){"ids", "int64", 1, three, NULL, 24}, "has 0 bytes");
        refuses((onnx_rewrite_tensor){"ids", "int64", 1, NULL, ids, 24}, "no shape");
        refuses((onnx_rewrite_tensor){"ids", "int64", -1, three, ids, 24}, "no shape");
        refuses((onnx_rewrite_tensor){"ids", "int64", 0, NULL, ids, 8}, "the shape []");
        refuses((onnx_rewrite_tensor){"ids", "int64", 1, (int64_t[]){-3}, ids, 24}, "cannot be -3");
        refuses((onnx_rewrite_tensor){"ids", "int64", 1, (int64_t[]){1LL << 61}, ids, 0}, "cannot be");
        refuses((onnx_rewrite_tensor){"ids", NULL, 1, three, ids, 24}, "dtype");
        refuses((onnx_rewrite_tensor){NULL, "int64", 1, three, ids, 24}, "no input");
        refuses((onnx_rewrite_tensor){"state", "float32", 1, three, zeros, 12}, "twice");
    }
    return unused;
}

int main(int argc, char **argv) {
    assert(argc == 2);
    refused(onnx_rewrite_open("/no/such/folder", 0), "No such file");
    refused(onnx_rewrite_open(NULL, 0), "NULL");
    refused(onnx_rewrite_open(argv[1], -1), "threads");
    refused(onnx_rewrite_run(NULL, NULL, 0), "NULL");
    refused(onnx_rewrite_describe(NULL), "NULL");
    refused(onnx_rewrite_run_stream(NULL, NULL, 0), "NULL");
    onnx_rewrite_close(NULL);
    onnx_rewrite_release(NULL);

    assert((session = onnx_rewrite_open(argv[1], 2)));
    const onnx_rewrite_port *port = onnx_rewrite_describe(session)->inputs;
    assert(port->rank == 1 && port->shape[0] == -1 && !strcmp(port->dim_names[0], "n"));
    refused(onnx_rewrite_run(session, NULL, 0), "missing: 'ids', 'state'");
    refused(onnx_rewrite_run(session, NULL, 2), "NULL");
    refused(onnx_rewrite_open_stream(session, &(onnx_rewrite_carry){"state", NULL}, 1), "no output");
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, abuse, NULL);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);

    onnx_rewrite_stream *stream =
        onnx_rewrite_open_stream(session, &(onnx_rewrite_carry){"state", "next"}, 1);
    onnx_rewrite_close(session); /* the stream, and then the outputs, outlive it */
    onnx_rewrite_tensor input = {"ids", "int64", 1, three, ids, sizeof ids};
    onnx_rewrite_outputs *first = onnx_rewrite_run_stream(stream, &input, 1);
    onnx_rewrite_outputs *second = onnx_rewrite_run_stream(stream, &input, 1);
    onnx_rewrite_close_stream(stream);
    assert(((const float *)first->tensors[1].data)[2] == 3);
    assert(((const float *)second->tensors[1].data)[2] == 6);
    onnx_rewrite_release(first);
    onnx_rewrite_release(second);
    return 0;
}

/* Linked into a Relax library that attends over caches of [batch, heads, length, size]. It is both
 * C and C++.
 *
 * In a stream, a cache has room behind each head, and a longer one is a view of the same memory.
 * The rows that it had never change, so the shorter view holds if the run fails. Outside a stream
 * every cache is dense, and new. */
#include <stdlib.h>
#include <string.h>

DECLARED int TVMFFITensorFromDLPack(DLManagedTensor *, int32_t alignment, int32_t is_dense, void **);

enum { LEAST_ROOM = 64 };

/* Its rows start ALIGNMENT bytes after it. */
typedef struct {
    int64_t views;
} Store;

typedef struct {
    DLManagedTensor managed;
    int64_t shape[4], strides[4];
} View;

static __thread int is_in_stream;

/* The runtime says so only where each cache with room is one that this library has made. */
EXPORTED void onnx_rewrite_let_caches_grow(int may) { is_in_stream = may; }

static Store *store_of(const DLTensor *cache) { return (Store *)((char *)cache->data - ALIGNMENT); }

static int64_t capacity_of(const DLTensor *cache) {
    return cache->strides && cache->shape[3] ? cache->strides[1] / cache->shape[3] : cache->shape[2];
}

static void drop_view(DLManagedTensor *managed) {
    Store *store = store_of(&managed->tensor);
    if (!__atomic_sub_fetch(&store->views, 1, __ATOMIC_ACQ_REL)) free(store);
    free(managed);
}

static int give_view(Store *store, const DLTensor *like, int64_t length, int64_t capacity,
                     FFIAny *result) {
    View *view = (View *)calloc(1, sizeof *view);
    if (!view) return raise_error("RuntimeError", "out of memory");
    int64_t heads = like->shape[1], size = like->shape[3];
    int64_t shape[] = {like->shape[0], heads, length, size};
    int64_t strides[] = {heads * capacity * size, capacity * size, size, 1};
    DLTensor *tensor = &view->managed.tensor;
    *tensor = *like;
    tensor->data = (char *)store + ALIGNMENT;
    tensor->byte_offset = 0;
    tensor->shape = (int64_t *)memcpy(view->shape, shape, sizeof shape);
    tensor->strides = (int64_t *)memcpy(view->strides, strides, sizeof strides);
    view->managed.deleter = drop_view;
    __atomic_add_fetch(&store->views, 1, __ATOMIC_RELAXED);
    int status = TVMFFITensorFromDLPack(&view->managed, 0, 0, &result->as.object);
    if (!status) result->type = FFI_TENSOR;
    return status;
}

static int is_dense(const DLTensor *tensor) {
    int64_t step = 1;
    for (int axis = 3; tensor->strides && axis >= 0; step *= tensor->shape[axis--])
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != step) return 0;
    return 1;
}

static int64_t within(int64_t number, int64_t most) {
    return number < 0 ? 0 : number > most ? most : number;
}

static int64_t first_new(const FFIAny *lasts, int64_t sample, int64_t added, int64_t length) {
    if (lasts->type != FFI_TENSOR) return within(length - added, length);
    const DLTensor *tensor = FFI_CONTENT(const DLTensor, lasts->as.object);
    const int32_t *last = (const int32_t *)((const char *)tensor->data + tensor->byte_offset);
    return within(last[sample] + (int64_t)1 - added, length);
}

/* Takes the past, the new rows, each sample's last key or else 0, and the result's length as a
 * shape. The new rows end at the last key, or else at the end. Before them is the past, and what
 * neither covers is zero. */
EXPORTED int __tvm_ffi_onnx_rewrite_append(void *self, const FFIAny *arguments, int32_t count,
                                           FFIAny *result) {
    (void)self, (void)count;
    const DLTensor *past = FFI_CONTENT(const DLTensor, arguments[0].as.object);
    const DLTensor *fresh = FFI_CONTENT(const DLTensor, arguments[1].as.object);
    const FFIAny *lasts = arguments + 2;
    int64_t length = **FFI_CONTENT(const int64_t *, arguments[3].as.object);
    int64_t heads = fresh->shape[1], all_heads = fresh->shape[0] * heads, added = fresh->shape[2];
    int64_t row = fresh->shape[3] * fresh->dtype.bits / 8, had = past->shape[2], bytes;
    int has_room = is_in_stream && had && capacity_of(past) > had;
    for (int axis = 0; had && axis < 4; axis++)
        if (axis != 2 && past->shape[axis] != fresh->shape[axis])
            return raise_error("ValueError", "a cache has another batch or other heads than its keys");
    if (had && all_heads && !has_room && !is_dense(past))
        return raise_error("ValueError", "a cache is not dense");

    int64_t old_capacity = has_room ? capacity_of(past) : had, capacity = old_capacity;
    int is_in_place = has_room && length < capacity;
    for (int64_t sample = 0; sample < fresh->shape[0]; sample++)
        is_in_place = is_in_place && first_new(lasts, sample, added, length) >= had;
    void *store = is_in_place ? store_of(past) : NULL;
    if (!store) {
        capacity = is_in_stream && all_heads ? length + length / 4 + LEAST_ROOM : length;
        if (__builtin_mul_overflow(all_heads * row, capacity, &bytes) ||
            posix_memalign(&store, ALIGNMENT, ALIGNMENT + bytes))
            return raise_error("ValueError", "a cache of that length would not fit in memory");
        ((Store *)store)->views = 0;
    }
    const char *old_rows = (const char *)past->data + past->byte_offset;
    const char *new_rows = (const char *)fresh->data + fresh->byte_offset;
    for (int64_t head = 0; head < all_heads; head++) {
        char *rows = (char *)store + ALIGNMENT + head * capacity * row;
        int64_t first = first_new(lasts, head / heads, added, length);
        int64_t kept = within(had, first), end = within(first + added, length);
        if (kept && !is_in_place) memcpy(rows, old_rows + head * old_capacity * row, kept * row);
        memset(rows + kept * row, 0, (first - kept) * row);
        if (added) memcpy(rows + first * row, new_rows + head * added * row, (end - first) * row);
        memset(rows + end * row, 0, (length - end) * row);
    }
    return give_view((Store *)store, fresh, length, capacity, result);
}

/* Takes a result of the above, and gives it with its room, as the dense tensor that kernels need. */
EXPORTED int __tvm_ffi_onnx_rewrite_with_room(void *self, const FFIAny *arguments, int32_t count,
                                              FFIAny *result) {
    (void)self, (void)count;
    const DLTensor *cache = FFI_CONTENT(const DLTensor, arguments[0].as.object);
    return give_view(store_of(cache), cache, capacity_of(cache), capacity_of(cache), result);
}

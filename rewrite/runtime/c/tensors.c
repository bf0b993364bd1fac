/* Counted tensors, which TVM can borrow through DLPack. */
#include "internal.h"

static const struct {
    const char *name;
    DLDataType dtype;
} dtypes[] = {
    {"float32", {DL_FLOAT, 32, 1}},   {"float64", {DL_FLOAT, 64, 1}}, {"float16", {DL_FLOAT, 16, 1}},
    {"bfloat16", {DL_BFLOAT, 16, 1}}, {"int64", {DL_INT, 64, 1}},     {"int32", {DL_INT, 32, 1}},
    {"int16", {DL_INT, 16, 1}},       {"int8", {DL_INT, 8, 1}},       {"uint64", {DL_UINT, 64, 1}},
    {"uint32", {DL_UINT, 32, 1}},     {"uint16", {DL_UINT, 16, 1}},   {"uint8", {DL_UINT, 8, 1}},
    {"bool", {DL_BOOL, 8, 1}},        {"bool", {DL_UINT, 1, 1}}, /* as Relay has it */
};
enum { DTYPE_COUNT = sizeof dtypes / sizeof *dtypes };

bool dtype_named(const char *name, DLDataType *dtype) {
    for (size_t i = 0; i < DTYPE_COUNT; i++)
        if (!strcmp(dtypes[i].name, name)) return *dtype = dtypes[i].dtype, true;
    return fail("a tensor cannot have the dtype '%s'", name);
}

const char *dtype_name(DLDataType dtype) {
    for (size_t i = 0; i < DTYPE_COUNT; i++)
        if (dtypes[i].dtype.code == dtype.code && dtypes[i].dtype.bits == dtype.bits)
            return dtypes[i].name;
    return "";
}

bool bytes_of(DLDataType dtype, int32_t rank, const int64_t *shape, size_t *bytes) {
    ptrdiff_t total = (dtype.bits + 7) / 8;
    for (int32_t axis = 0; axis < rank; axis++)
        if (shape[axis] < 0 || __builtin_mul_overflow(total, shape[axis], &total))
            return fail("dim %d cannot be %lld", axis, (long long)shape[axis]);
    *bytes = total;
    return true;
}

static void give_back(DLManagedTensor *managed) { tensor_release(managed->context); }

Tensor *tensor_over(const void *data, DLDataType dtype, int32_t rank, const int64_t *shape) {
    size_t bytes;
    if (!bytes_of(dtype, rank, shape, &bytes)) return NULL;
    Tensor *tensor = zeroed(1, sizeof *tensor + rank * sizeof *shape);
    if (!tensor) return NULL;
    for (int32_t axis = 0; axis < rank; axis++) tensor->shape[axis] = shape[axis];
    DLTensor described = {(void *)data, {DL_CPU, 0}, rank, dtype, tensor->shape, NULL, 0};
    tensor->managed = (DLManagedTensor){described, tensor, give_back};
    tensor->bytes = bytes;
    return tensor_retain(tensor);
}

Tensor *tensor_new(DLDataType dtype, int32_t rank, const int64_t *shape) {
    Tensor *tensor = tensor_over(NULL, dtype, rank, shape);
    if (!tensor) return NULL;
    if (posix_memalign(&tensor->owner, ALIGNMENT, tensor->bytes ? tensor->bytes : 1)) {
        fail("out of memory for a tensor of %zu bytes", tensor->bytes);
        free(tensor);
        return NULL;
    }
    tensor->managed.tensor.data = tensor->owner;
    tensor->drop_owner = free;
    return tensor;
}

Tensor *tensor_copied(const void *data, DLDataType dtype, int32_t rank, const int64_t *shape) {
    Tensor *tensor = tensor_new(dtype, rank, shape);
    if (tensor && tensor->bytes) memcpy(tensor->owner, data, tensor->bytes);
    return tensor;
}

Tensor *tensor_retain(Tensor *tensor) {
    tensor->references++;
    return tensor;
}

void tensor_release(Tensor *tensor) {
    if (!tensor || --tensor->references) return;
    if (tensor->drop_owner) tensor->drop_owner(tensor->owner);
    free(tensor);
}

void tensors_free(Tensor **tensors, size_t count) {
    for (size_t i = 0; tensors && i < count; i++) tensor_release(tensors[i]);
    free(tensors);
}

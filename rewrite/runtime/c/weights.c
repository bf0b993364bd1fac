/* The arrays of an uncompressed .npz, in place where they are aligned as TVM needs them. */
#include "internal.h"

enum { ZIP_HEADER = 30, NPY_HEADER = 10, MOST_RANK = 64 };

static size_t two_bytes(const char *at) {
    return (unsigned char)at[0] | (unsigned char)at[1] << 8;
}

/* `text` is as "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }". */
static bool read_type(const char *text, DLDataType *dtype, int32_t *rank, int64_t *shape) {
    static const char kinds[] = "iufb";
    static const uint8_t codes[] = {DL_INT, DL_UINT, DL_FLOAT, DL_BOOL};
    char kind, *end;
    uint8_t size;
    const char *at = strchr(text, '(');
    if (sscanf(text, "{'descr': '%*1[<|]%c%hhu'", &kind, &size) != 2) return false;
    if (!at || !strchr(kinds, kind) || !strstr(text, "False")) return false;
    *dtype = (DLDataType){codes[strchr(kinds, kind) - kinds], (uint8_t)(8 * size), 1};
    for (*rank = 0, at++; *at != ')'; at = end + strspn(end, ", ")) {
        if (*rank == MOST_RANK) return false;
        shape[(*rank)++] = strtoll(at, &end, 10);
        if (end == at) return false;
    }
    return true;
}

static Tensor *next_array(const Mapping *file, size_t *offset) {
    const char *zip = file->data + *offset;
    if (file->size - *offset < ZIP_HEADER || memcmp(zip, "PK\3\4", 4)) return NULL;
    size_t start = *offset + ZIP_HEADER + two_bytes(zip + 26) + two_bytes(zip + 28);
    if (start + NPY_HEADER > file->size || memcmp(file->data + start, "\x93NUMPY\1", 7)) return NULL;
    size_t length = two_bytes(file->data + start + 8), bytes;
    if ((start += NPY_HEADER + length) > file->size) return NULL;

    const char *data = file->data + start;
    char *text = strndup(data - length, length);
    DLDataType dtype;
    int32_t rank;
    int64_t shape[MOST_RANK];
    bool is_known = text && read_type(text, &dtype, &rank, shape);
    free(text);
    if (!is_known || !bytes_of(dtype, rank, shape, &bytes) || bytes > file->size - start)
        return NULL;
    *offset = start + bytes;
    return (start % ALIGNMENT ? tensor_copied : tensor_over)(data, dtype, rank, shape);
}

bool weights_read(const char *path, Mapping *file, Tensor **weights, size_t count) {
    if (!map_file(path, file)) return false;
    for (size_t i = 0, offset = 0; i < count; i++)
        if (!(weights[i] = next_array(file, &offset)))
            return fail("%s is damaged, or belongs to another library: array %zu of %zu cannot be "
                        "read", path, i + 1, count);
    return true;
}

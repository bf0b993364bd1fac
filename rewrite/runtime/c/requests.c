/* Hold a request's names, dtypes and shapes against the model's. The library checks the rest. */
#include "internal.h"

enum { MOST_LISTED = 8, MOST_RANK = 64 };

long port_named(const Port *ports, size_t count, const char *name, const char *kind) {
    for (size_t i = 0; name && i < count; i++)
        if (!strcmp(ports[i].name, name)) return (long)i;
    fail("the model has no %s '%s'", kind, name ? name : "");
    for (size_t i = 0; i < count && i < MOST_LISTED; i++)
        add_to_failure("%s'%s'", i ? ", " : "; it has ", ports[i].name);
    if (count > MOST_LISTED) add_to_failure(" and %zu more", count - MOST_LISTED);
    return -1;
}

static void add_shape(int32_t rank, const int64_t *shape, const char *const *names) {
    add_to_failure("[");
    for (int32_t axis = 0; axis < rank; axis++) {
        if (axis) add_to_failure(", ");
        if (names && shape[axis] < 0)
            add_to_failure("%s", *names[axis] ? names[axis] : "?");
        else
            add_to_failure("%lld", (long long)shape[axis]);
    }
    add_to_failure("]");
}

static bool has_shape_of(const Port *port, const onnx_rewrite_tensor *given) {
    bool fits = port->rank < 0 || given->rank == port->rank;
    for (int32_t axis = 0; fits && axis < port->rank; axis++)
        fits = port->shape[axis] < 0 || given->shape[axis] == port->shape[axis];
    if (fits) return true;
    fail("the input '%s' has the shape ", port->name);
    add_shape(given->rank, given->shape, NULL);
    add_to_failure(", but the model takes ");
    add_shape(port->rank, port->shape, port->dim_names);
    return false;
}

static Tensor *taken(const Port *port, const onnx_rewrite_tensor *given) {
    const char *name = port->name, *dtype_given = given->dtype ? given->dtype : "";
    DLDataType dtype;
    size_t bytes;
    if (strcmp(dtype_given, port->dtype))
        fail("the input '%s' has the dtype %s, but the model takes %s", name, dtype_given,
             port->dtype);
    else if (given->rank < 0 || given->rank > MOST_RANK || (given->rank && !given->shape))
        fail("the input '%s' has no shape of rank %d", name, given->rank);
    else if (given->strides)
        fail("the input '%s' has strides, and must be dense", name);
    else if (!has_shape_of(port, given))
        return NULL;
    else if (!dtype_named(dtype_given, &dtype) || !bytes_of(dtype, given->rank, given->shape, &bytes))
        fail("the input '%s': %s", name, onnx_rewrite_last_error());
    else if (given->bytes != bytes || (bytes && !given->data))
        fail("the input '%s' has %zu bytes of data, but its shape takes %zu", name,
             given->data ? given->bytes : 0, bytes);
    else
        return tensor_copied(given->data, dtype, given->rank, given->shape);
    return NULL;
}

bool take_inputs(const onnx_rewrite_description *ports, const onnx_rewrite_tensor *given,
                 size_t count, Tensor **inputs) {
    if (count && !given) return fail("the inputs are NULL");
    for (size_t i = 0; i < count; i++) {
        long place = port_named(ports->inputs, ports->input_count, given[i].name, "input");
        if (place < 0) return false;
        if (inputs[place]) return fail("the input '%s' is given twice", given[i].name);
        if (!(inputs[place] = taken(&ports->inputs[place], &given[i]))) return false;
    }
    return true;
}

bool has_all_inputs(const onnx_rewrite_description *ports, Tensor *const *inputs) {
    size_t missing = 0;
    for (size_t i = 0; i < ports->input_count; i++) {
        if (inputs[i]) continue;
        if (!missing++) fail("required inputs are missing: ");
        if (missing <= MOST_LISTED)
            add_to_failure("%s'%s'", missing > 1 ? ", " : "", ports->inputs[i].name);
    }
    if (missing > MOST_LISTED) add_to_failure(" and %zu more", missing - MOST_LISTED);
    return !missing;
}

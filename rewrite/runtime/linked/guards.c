/* Linked into a library, so that it checks its tensors under TVM's runtime alone. This is both C
 * and C++, as TVM hands it to whichever compiler links.
 *
 * A program has lines of `condition;numbers;message`, with a tab in the message for each number.
 * The first two are in reverse Polish notation. T is the place of a tensor among the arguments.
 *
 *   #N                            the number N
 *   + * / M B < = |  and  !       / rounds down, M is the larger, B the broadcast of two dims
 *   test yes no ?                 one of the two
 *   m                             the bytes of this machine's memory
 *   T axis d                      a dim
 *   T place e                     an element; a float is rounded up
 *   T column columns low high o   the first place in that column whose element is outside, or -1
 *   T number f                    the first place that has that number, or -1
 *   T T least v                   the first place at which `least` is divided by -1, or -1
 *   T T T r                       the length of a Range, or -1
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <sys/sysinfo.h>
#endif

enum { STACK = 256 };

typedef struct {
    const DLTensor *const *tensors;
    int64_t stack[STACK];
    int size;
} Machine;

static int64_t count_of(const DLTensor *tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->ndim; axis++) count *= tensor->shape[axis];
    return count;
}

static const char *data_of(const DLTensor *tensor) {
    return (const char *)tensor->data + tensor->byte_offset;
}

static double half_at(const uint16_t *at) {
    int exponent = *at >> 10 & 31, fraction = *at & 1023;
    double size = exponent == 31 ? NAN : ldexp(exponent ? fraction + 1024 : 2 * fraction, exponent - 25);
    return *at >> 15 ? -size : size;
}

static int64_t whole_at(const DLTensor *tensor, int64_t place) {
    const char *data = data_of(tensor);
    int is_signed = tensor->dtype.code == DL_INT;
    switch (tensor->dtype.bits) {
    case 64: return ((const int64_t *)data)[place];
    case 32: return is_signed ? ((const int32_t *)data)[place] : (int64_t)((const uint32_t *)data)[place];
    case 16: return is_signed ? ((const int16_t *)data)[place] : ((const uint16_t *)data)[place];
    default: return is_signed ? ((const int8_t *)data)[place] : ((const uint8_t *)data)[place];
    }
}

static double real_at(const DLTensor *tensor, int64_t place) {
    if (place < 0 || place >= count_of(tensor)) return 0;
    if (tensor->dtype.code != DL_FLOAT) return (double)whole_at(tensor, place);
    if (tensor->dtype.bits == 16) return half_at((const uint16_t *)data_of(tensor) + place);
    if (tensor->dtype.bits == 32) return ((const float *)data_of(tensor))[place];
    return ((const double *)data_of(tensor))[place];
}

static int64_t rounded_up(double number) {
    return number > 9e18 ? INT64_MAX : number > -9e18 ? (int64_t)ceil(number) : INT64_MIN;
}

static int64_t element(const DLTensor *tensor, int64_t place) {
    if (tensor->dtype.code == DL_FLOAT) return rounded_up(real_at(tensor, place));
    return place < 0 || place >= count_of(tensor) ? 0 : whole_at(tensor, place);
}

static int64_t first_outside(const DLTensor *tensor, const int64_t *how) {
    int64_t count = count_of(tensor), columns = how[1], low = how[2], high = how[3];
    for (int64_t place = how[0]; place < count; place += columns) {
        int64_t number = whole_at(tensor, place);
        if (number < low || number > high) return place;
    }
    return -1;
}

static int64_t first_equal(const DLTensor *tensor, int64_t number) {
    for (int64_t place = 0, count = count_of(tensor); place < count; place++)
        if (whole_at(tensor, place) == number) return place;
    return -1;
}

static int64_t dim_from_end(const DLTensor *tensor, int back) {
    return back <= tensor->ndim ? tensor->shape[tensor->ndim - back] : 1;
}

static int64_t first_overflow(const DLTensor *x, const DLTensor *divisor, int64_t least) {
    if (first_equal(divisor, -1) < 0 || first_equal(x, least) < 0) return -1;
    for (int64_t place = 0;; place++) { /* of the broadcast result */
        int64_t rest = place, in_x = 0, in_divisor = 0, x_step = 1, divisor_step = 1;
        for (int back = 1; back <= x->ndim || back <= divisor->ndim; back++) {
            int64_t a = dim_from_end(x, back), b = dim_from_end(divisor, back), size = a > b ? a : b;
            in_x += rest % size % a * x_step;
            in_divisor += rest % size % b * divisor_step;
            rest /= size, x_step *= a, divisor_step *= b;
        }
        if (rest) return -1;
        if (whole_at(x, in_x) == least && whole_at(divisor, in_divisor) == -1) return place;
    }
}

static int64_t range_length(const DLTensor *start, const DLTensor *limit, const DLTensor *step) {
    double length = (real_at(limit, 0) - real_at(start, 0)) / real_at(step, 0);
    return length - length != 0 ? -1 : length < 0 ? 0 : rounded_up(length);
}

static int64_t memory(void) {
#ifdef __linux__
    struct sysinfo about;
    if (!sysinfo(&about)) return ((int64_t)about.totalram + about.totalswap) * about.mem_unit;
#endif
    return (int64_t)1 << 40;
}

/* A result that does not fit is the nearest that does. */
static int64_t combined(char how, int64_t a, int64_t b) {
    int64_t result;
    switch (how) {
    case '+': return __builtin_add_overflow(a, b, &result) ? (a < 0 ? INT64_MIN : INT64_MAX) : result;
    case '*':
        return __builtin_mul_overflow(a, b, &result) ? ((a ^ b) < 0 ? INT64_MIN : INT64_MAX) : result;
    case '/': return b == -1 ? combined('*', a, b) : b ? a / b - (a % b && (a ^ b) < 0) : 0;
    case 'M': return a > b ? a : b;
    case 'B': return a == 1 ? b : a;
    case '<': return a < b;
    case '=': return a == b;
    default: return a || b;
    }
}

static int64_t applied(char how, const int64_t *on, const DLTensor *const *tensors) {
    switch (how) {
    case '!': return !on[0];
    case '?': return on[0] ? on[1] : on[2];
    case 'm': return memory();
    case 'd': return on[1] < tensors[on[0]]->ndim ? tensors[on[0]]->shape[on[1]] : -1;
    case 'e': return element(tensors[on[0]], on[1]);
    case 'o': return first_outside(tensors[on[0]], on + 1);
    case 'f': return first_equal(tensors[on[0]], on[1]);
    case 'v': return first_overflow(tensors[on[0]], tensors[on[1]], on[2]);
    case 'r': return range_length(tensors[on[0]], tensors[on[1]], tensors[on[2]]);
    default: return combined(how, on[0], on[1]);
    }
}

static int operand_count(char how) {
    return how == 'm' ? 0 : how == '!' ? 1 : how == 'o' ? 5 : strchr("?vr", how) ? 3 : 2;
}

/* Up to the next semicolon, and gives what follows that. */
static const char *evaluate(Machine *machine, const char *code) {
    machine->size = 0;
    while (*code != ';' && machine->size < STACK) {
        char how = *code++, *end;
        int64_t result;
        if (how == '#') {
            result = strtoll(code, &end, 10);
            code = end;
        } else {
            machine->size -= operand_count(how);
            result = applied(how, machine->stack + machine->size, machine->tensors);
        }
        machine->stack[machine->size++] = result;
    }
    return strchr(code, ';') + 1;
}

static int complain(const Machine *machine, const char *text) {
    char message[1024];
    size_t length = 0;
    for (int shown = 0; *text != '\n' && length < sizeof message - 24; text++)
        if (*text != '\t')
            message[length++] = *text;
        else if (shown < machine->size)
            length += snprintf(message + length, 24, "%lld", (long long)machine->stack[shown++]);
    message[length] = 0;
    return raise_error("ValueError", message);
}

static int run(const char *program, const DLTensor *const *tensors) {
    Machine machine;
    machine.tensors = tensors;
    for (; *program; program = strchr(program, '\n') + 1) {
        program = evaluate(&machine, program);
        if (machine.size != 1 || !machine.stack[0]) return complain(&machine, evaluate(&machine, program));
    }
    return 0;
}

#ifdef FOR_RELAY

EXPORTED int64_t onnx_rewrite_address(const void *data) { return (int64_t)(intptr_t)data; }

/* `table` has for each tensor its address, the code and the bits of its dtype, its rank and its
 * dims. The program reads all but the last, which is copied to `copy` if that has been given. */
EXPORTED int onnx_rewrite_guard(const char *program, int count, int64_t *table, void *copy) {
    DLTensor *tensors = (DLTensor *)calloc(count, sizeof *tensors + sizeof tensors);
    if (!tensors) return raise_error("RuntimeError", "out of memory");
    const DLTensor **places = (const DLTensor **)(tensors + count);
    for (int i = 0; i < count; table += 4 + table[3], i++) {
        tensors[i].data = (void *)(intptr_t)table[0];
        tensors[i].dtype.code = (uint8_t)table[1];
        tensors[i].dtype.bits = (uint8_t)table[2];
        tensors[i].ndim = (int32_t)table[3];
        tensors[i].shape = table + 4;
        places[i] = tensors + i;
    }
    const DLTensor *last = tensors + count - 1;
    int status = run(program, places);
    if (!status && count_of(last)) memcpy(copy, last->data, count_of(last) * ((last->dtype.bits + 7) / 8));
    free(tensors);
    return status;
}

#else

DECLARED int TVMFFIObjectIncRef(void *object);

/* Takes the program, its tensors, and one more, which it gives back. */
EXPORTED int __tvm_ffi_onnx_rewrite_guard(void *self, const FFIAny *arguments, int32_t count,
                                          FFIAny *result) {
    (void)self;
    const DLTensor **tensors = (const DLTensor **)calloc(count, sizeof *tensors);
    if (!tensors) return raise_error("RuntimeError", "out of memory");
    int status = 0;
    for (int i = 1; i < count && !status; i++)
        if (arguments[i].type == FFI_TENSOR)
            tensors[i - 1] = FFI_CONTENT(const DLTensor, arguments[i].as.object);
        else
            status = raise_error("TypeError", "an input is not a tensor");
    status = status ? status : run(text_of(arguments), tensors);
    free(tensors);
    if (status) return status;
    *result = arguments[count - 1];
    return TVMFFIObjectIncRef(result->as.object);
}

#endif

/* Each thread's last error, and allocation that sets it. */
#include "internal.h"

#include <stdarg.h>

static _Thread_local char last_error[2048];

bool fail(const char *format, ...) {
    char message[sizeof last_error]; /* an argument may be the last error */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    strcpy(last_error, message);
    return false;
}

void add_to_failure(const char *format, ...) {
    size_t length = strlen(last_error);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_error + length, sizeof last_error - length, format, arguments);
    va_end(arguments);
}

const char *onnx_rewrite_last_error(void) {
    for (char *c = last_error; *c; c++) /* a name from a model must not steer a terminal */
        if ((unsigned char)*c < ' ' || *c == 0x7f) *c = ' ';
    return last_error;
}

void *zeroed(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) fail("out of memory");
    return memory;
}

char *formatted(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) fail("out of memory");
    return length < 0 ? NULL : text;
}

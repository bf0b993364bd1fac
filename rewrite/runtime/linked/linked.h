/* What the code that is linked into a library shares. It follows c/abi.h in one file with the parts
 * that the library needs, and FOR_RELAY is defined for that TVM. */
#ifndef ONNX_REWRITE_LINKED_H
#define ONNX_REWRITE_LINKED_H

#include <stdio.h>

#ifdef __cplusplus
#define DECLARED extern "C"
#else
#define DECLARED extern
#endif
#ifdef _WIN32
#define EXPORTED DECLARED __declspec(dllexport)
#else
#define EXPORTED DECLARED __attribute__((visibility("default")))
#endif

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("O2") /* whoever links a .tar gives no flags */
#endif

#ifdef FOR_RELAY

/* TVM fills it in as it loads the library. */
__attribute__((weak)) void (*__TVMAPISetLastError)(const char *message);

static int raise_error(const char *kind, const char *message) {
    char text[1100];
    snprintf(text, sizeof text, "%s: %s", kind, message);
    __TVMAPISetLastError(text);
    return -1;
}

#else

DECLARED void TVMFFIErrorSetRaisedFromCStr(const char *kind, const char *message);

static int raise_error(const char *kind, const char *message) {
    TVMFFIErrorSetRaisedFromCStr(kind, message);
    return -1;
}

static const char *text_of(const FFIAny *any) {
    if (any->type == FFI_SMALL_STRING) return (const char *)&any->as;
    return any->type == FFI_RAW_STRING ? any->as.text : FFI_CONTENT(FFIBytes, any->as.object)->data;
}

#endif
#endif

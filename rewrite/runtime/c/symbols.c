/* Load TVM's runtime, which stays for the life of the process. */
#include "internal.h"

#include <dlfcn.h>

/* A second copy would register TVM's functions again, and abort. */
static void *once(const char *path, int visibility) {
    const char *slash = strrchr(path, '/');
    void *library = dlopen(slash ? slash + 1 : path, RTLD_LAZY | RTLD_NOLOAD | visibility);
    if (!library && !(library = dlopen(path, RTLD_LAZY | visibility)))
        fail("cannot load TVM's runtime: %s", dlerror());
    return library;
}

/* Gives the last, through which the symbols of those that it needs are found too. */
void *tvm_library(const char *const *files, int visibility) {
    void *library = NULL;
    if (!*files) fail("no file of TVM's runtime is given");
    while (*files && (library = once(*files++, visibility))) continue;
    return library;
}

/* `functions` is a struct with a pointer for each of `names`, which end in NULL. */
bool tvm_symbols(void *library, const char *const *names, void *functions) {
    for (void **function = functions; *names; names++, function++)
        if (!(*function = dlsym(library, *names)))
            return fail("the TVM of this process is of another kind, as it lacks %s", *names);
    return true;
}

/* Map a file, and make a library safe to hand to the system's loader. */
#include "internal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __ELF__
#include <link.h>
#endif

bool map_file(const char *path, Mapping *mapping) {
    struct stat about;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return fail("cannot read %s: %s", path, strerror(errno));
    bool has_bytes = !fstat(file, &about) && S_ISREG(about.st_mode) && about.st_size > 0;
    void *data = has_bytes ? mmap(NULL, about.st_size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
    if (data == MAP_FAILED)
        fail("cannot read %s: %s", path, has_bytes ? strerror(errno) : "it is empty, or no file");
    else
        *mapping = (Mapping){data, about.st_size};
    close(file);
    return data != MAP_FAILED;
}

void unmap_file(Mapping *mapping) {
    if (mapping->data) munmap(mapping->data, mapping->size);
    mapping->data = NULL;
}

/* The loader dies of SIGBUS on a library whose end is missing. */
static bool is_cut_short(const Mapping *file) {
#ifdef __ELF__
    const ElfW(Ehdr) *header = (const void *)file->data;
    if (file->size >= sizeof *header && !memcmp(header->e_ident, ELFMAG, SELFMAG))
        return header->e_shoff + (size_t)header->e_shnum * header->e_shentsize > file->size;
#endif
    return false;
}

/* The loader knows a library by its name, so it would give the old one for a file that has been
 * built again. This spells the file's number into the path, as slashes and dots. */
char *loadable_name(const char *library) {
    Mapping file;
    if (!map_file(library, &file)) return NULL;
    bool is_whole = !is_cut_short(&file);
    unmap_file(&file);
    struct stat about;
    if (!is_whole || stat(library, &about)) {
        fail("%s is cut short", library);
        return NULL;
    }
    char spelling[2 * 64 + 1] = "";
    for (uint64_t number = about.st_ino; number; number >>= 1)
        strcat(spelling, number & 1 ? "./" : "/");
    const char *slash = strrchr(library, '/'), *name = slash ? slash + 1 : library;
    return formatted("%.*s./%s%s", (int)(name - library), library, spelling, name);
}

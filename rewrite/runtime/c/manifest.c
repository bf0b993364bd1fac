/* Read LIBRARY.json. */
#include "internal.h"

enum { VERSION = 1 };

static const char *text_of(const Json *object, const char *key) {
    const char *text = json_member(object, key)->text;
    return text ? text : "";
}

static bool read_port(const Json *json, Port *port) {
    const Json *listed = json_member(json, "shape");
    int64_t *shape = zeroed(listed->count, sizeof *shape);
    const char **names = zeroed(listed->count, sizeof *names);
    int32_t rank = listed->is_list ? (int32_t)listed->count : -1;
    *port = (Port){text_of(json, "name"), text_of(json, "dtype"), rank, shape, names};
    if (!shape || !names) return false;
    for (const Json *dim = listed->first; dim; dim = dim->next) {
        *shape++ = dim->is_number ? dim->number : -1;
        *names++ = dim->text ? dim->text : "";
    }
    return true;
}

static bool read_ports(const Json *listed, const Port **ports, size_t *count) {
    if (!listed->is_list) return fail("it lacks the inputs or the outputs");
    Port *port = zeroed(listed->count, sizeof *port);
    if (!(*ports = port)) return false;
    *count = listed->count;
    for (const Json *json = listed->first; json; json = json->next)
        if (!read_port(json, port++)) return false;
    return true;
}

static bool read_fields(Manifest *manifest) {
    const Json *json = manifest->json, *inputs = json_member(json, "inputs");
    const Json *weights = json_member(json_member(json, "weights"), "tvm_names");
    onnx_rewrite_description *ports = &manifest->ports;
    if (json_member(json, "version")->number != VERSION)
        return fail("its version is not %d", VERSION);
    manifest->executor = text_of(json, "executor");
    manifest->tvm_version = text_of(json, "tvm_version");
    manifest->device = strstr(text_of(json, "tvm_target"), "cuda") ? DL_CUDA : DL_CPU;
    manifest->weight_count = weights->count;
    const char **name = manifest->tvm_names = zeroed(inputs->count + weights->count, sizeof *name);
    if (!name) return false;
    for (const Json *input = inputs->first; input; input = input->next)
        *name++ = text_of(input, "tvm_name");
    for (const Json *weight = weights->first; weight; weight = weight->next)
        *name++ = weight->text ? weight->text : "";
    return read_ports(inputs, &ports->inputs, &ports->input_count) &&
           read_ports(json_member(json, "outputs"), &ports->outputs, &ports->output_count);
}

bool manifest_read(const char *library, Manifest *manifest) {
    Mapping file;
    char *path = formatted("%s.json", library);
    bool is_read = path && map_file(path, &file);
    if (is_read) {
        char *text = zeroed(file.size + 1, 1);
        manifest->json = text ? json_parse(memcpy(text, file.data, file.size)) : NULL;
        is_read = manifest->json && read_fields(manifest);
        if (!is_read) fail("%s is not a library's manifest: %s", path, onnx_rewrite_last_error());
        free(text);
        unmap_file(&file);
    }
    free(path);
    return is_read;
}

long manifest_batch_axis(const Manifest *manifest, size_t input) {
    const Json *port = json_member(manifest->json, "inputs")->first;
    while (input--) port = port->next;
    const Json *axis = json_member(port, "batch_axis");
    return axis->is_number ? (long)axis->number : -1;
}

static void free_ports(const Port *ports, size_t count) {
    for (size_t i = 0; i < count; i++) {
        free((void *)ports[i].shape);
        free((void *)ports[i].dim_names);
    }
    free((void *)ports);
}

void manifest_free(Manifest *manifest) {
    free_ports(manifest->ports.inputs, manifest->ports.input_count);
    free_ports(manifest->ports.outputs, manifest->ports.output_count);
    free(manifest->tvm_names);
    json_free(manifest->json);
}

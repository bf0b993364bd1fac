/* As much of JSON as a manifest needs: its numbers are whole, and true, false and null are empty. */
#include "internal.h"

enum { MOST_DEPTH = 16 };

static char skip_space(const char **at) {
    *at += strspn(*at, " \t\r\n");
    return **at;
}

static bool code_unit(const char **at, unsigned *unit) {
    if (strncmp(*at, "\\u", 2) || strspn(*at + 2, "0123456789abcdefABCDEF") < 4) return false;
    char digits[5] = {0};
    *unit = strtoul(memcpy(digits, *at + 2, 4), NULL, 16);
    *at += 6;
    return true;
}

static char *put_utf8(char *out, unsigned point) {
    static const unsigned char leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(leads[more] | point >> 6 * more);
    while (more--) *out++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    return out;
}

static char *string(const char **at) {
    static const char escapes[] = "bfnrt", escaped[] = "\b\f\n\r\t";
    if (skip_space(at) != '"') return NULL;
    const char *in = *at + 1, *end = in;
    for (; *end != '"'; end++)
        if (!*end || (*end == '\\' && !*++end)) return NULL;
    char *text = zeroed(end - in + 1, 1), *out = text;
    while (text && in < end) {
        unsigned point, low;
        if (code_unit(&in, &point)) {
            if (point >> 10 == 0xd800 >> 10 && code_unit(&in, &low))
                point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
            out = put_utf8(out, point);
        } else if (*in == '\\') {
            const char *escape = strchr(escapes, in[1]);
            *out++ = escape ? escaped[escape - escapes] : in[1];
            in += 2;
        } else {
            *out++ = *in++;
        }
    }
    *at = end + 1;
    return text;
}

static bool value(const char **at, Json *json, int depth);

static bool items(const char **at, Json *json, char closer, int depth) {
    Json **link = &json->first;
    json->is_list = closer == ']';
    for (++*at; skip_space(at) != closer; json->count++) {
        if (json->count && *(*at)++ != ',') return false;
        Json *item = *link = zeroed(1, sizeof *item);
        if (!item) return false;
        if (!json->is_list && !((item->key = string(at)) && skip_space(at) == ':' && ++*at))
            return false;
        if (!value(at, item, depth + 1)) return false;
        link = &item->next;
    }
    ++*at;
    return true;
}

static bool value(const char **at, Json *json, int depth) {
    char first = skip_space(at);
    if (first == '"') return (json->text = string(at)) != NULL;
    if (first == '[' || first == '{')
        return depth < MOST_DEPTH && items(at, json, first == '[' ? ']' : '}', depth);
    size_t length = strspn(*at, "+-.0123456789Eaeflnrstu");
    json->is_number = first >= '0' && first <= '9';
    json->number = strtoll(*at, NULL, 10);
    *at += length;
    return length > 0;
}

Json *json_parse(const char *text) {
    Json *json = zeroed(1, sizeof *json);
    if (json && value(&text, json, 0) && !skip_space(&text)) return json;
    json_free(json);
    fail("it is not JSON");
    return NULL;
}

const Json *json_member(const Json *object, const char *key) {
    static const Json nothing;
    for (const Json *member = object->first; member; member = member->next)
        if (member->key && !strcmp(member->key, key)) return member;
    return &nothing;
}

void json_free(Json *json) {
    while (json) {
        Json *next = json->next;
        json_free(json->first);
        free(json->key);
        free(json->text);
        free(json);
        json = next;
    }
}

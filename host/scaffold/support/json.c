// Just enough JSON for settings and submissions. The host writes both, so nothing is validated.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "slotwise.h"

// What may stand between two values.
static const char *skip_gap(const char *at) { return at + strspn(at, " \t\r\n,:"); }

static const char *skip_string(const char *at) {
    for (at++; *at && *at != '"'; at++) {
        at += at[0] == '\\' && at[1];
    }
    return at + (*at == '"');
}

static const char *skip_value(const char *at) {
    if (*at != '"' && *at != '{' && *at != '[') {
        return at + strcspn(at, " \t\r\n,]}");
    }
    int depth = 0;
    do {
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        at = *at == '"' ? skip_string(at) : at + 1;
    } while (depth > 0 && *at);
    return at;
}

const char *json_member(const char *object, const char *key) {
    if (!object || *object != '{') {
        return NULL;
    }
    for (const char *at = skip_gap(object + 1); *at == '"';) {
        const char *value = skip_gap(skip_string(at));
        if (strcmp(json_text(at, ""), key) == 0) {
            return value;
        }
        at = skip_gap(skip_value(value));
    }
    return NULL;
}

const char *json_element(const char *array, size_t index) {
    if (!array || *array != '[') {
        return NULL;
    }
    const char *at = skip_gap(array + 1);
    for (; index > 0 && *at && *at != ']'; index--) {
        at = skip_gap(skip_value(at));
    }
    return *at && *at != ']' ? at : NULL;
}

double json_number(const char *value, double absent) {
    bool is_number = value && (*value == '-' || (*value >= '0' && *value <= '9'));
    return is_number ? strtod(value, NULL) : absent;
}

bool json_flag(const char *value, bool absent) {
    return value && (*value == 't' || *value == 'f') ? *value == 't' : absent;
}

const char *json_text(const char *value, const char *absent) {
    if (!value || *value != '"') {
        return absent;
    }
    static const char letters[] = "bfnrt", controls[] = "\b\f\n\r\t";
    const char *end = skip_string(value) - 1;
    char *text = slotwise_allocate(end - value + 1, 1), *out = text;
    for (const char *at = value + 1; at < end; at++) {
        if (*at != '\\') {
            *out++ = *at;
        } else if (*++at == 'u' && end - at > 4) {
            // The host escapes only control characters this way, so one byte holds it.
            *out++ = (char)strtol((char[]){at[3], at[4], 0}, NULL, 16);
            at += 4;
        } else {
            const char *letter = strchr(letters, *at);
            *out++ = letter ? controls[letter - letters] : *at;
        }
    }
    return text;
}

const char *json_quote(const char *text) {
    if (!text) {
        return "null";
    }
    char *quoted = slotwise_allocate(strlen(text) + 1, sizeof "\\u0000"), *out = quoted;
    *out++ = '"';
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at == '"' || *at == '\\') {
            out += sprintf(out, "\\u%04x", *at);
        } else {
            *out++ = (char)*at;
        }
    }
    *out = '"';
    return quoted;
}

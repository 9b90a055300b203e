#include "short_name.h"

#include <ctype.h>

enum {
	MAX_NESTING = 16
};

struct shortener {
	char *text;
	size_t size, room;
	size_t component; /* where the last one starts */
};

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/* The length of a name such as "operator<<" or "operator()" at @at, or 0. */
static size_t operator_size(const char *at)
{
	static const char *const signs[] = {
		"()", "[]", "<=>", "<<=", ">>=", "->*", "<<",
		">>", "<=", ">=",  "->",  "<",	 ">"
	};
	size_t size = strlen("operator");

	if (!starts_with(at, "operator") || isalnum((unsigned char)at[size]) ||
	    at[size] == '_')
		return 0;
	for (size_t i = 0; i < PSAMPLE_COUNT(signs); i++)
		if (starts_with(at + size, signs[i]))
			return size + strlen(signs[i]);
	/* Another sign, "new", or the type of a conversion. */
	return size + strcspn(at + size, "(<");
}

/* Past the bracket that closes the one at @at; NULL if none does. */
static const char *skip_group(const char *at)
{
	unsigned round = 0, angle = 0;

	for (; *at; at++) {
		size_t size = round ? 0 : operator_size(at);

		/* Between round brackets, "<" and ">" may be comparisons. */
		if (size || starts_with(at, "->"))
			at += size ? size - 1 : 1;
		else if (*at == '(' || (*at == ')' && round))
			round += *at == '(' ? 1 : -1u;
		else if (!round && (*at == '<' || *at == '>'))
			angle += *at == '<' ? 1 : -1u;
		if (!round && !angle)
			return at + 1;
	}
	return NULL;
}

/* Such as __cxx11, __1, _V2, v9, lts_20230125 and json_abi_v3_11_2. */
static bool is_inline_namespace(const char *name)
{
	static const char *const stems[] = { "__cxx", "__ndk", "__",
					     "_V",    "v",     "lts_" };

	for (size_t i = 0; i < PSAMPLE_COUNT(stems); i++) {
		size_t size = strlen(stems[i]);

		if (starts_with(name, stems[i]) && name[size] &&
		    !name[size + strspn(name + size, "0123456789_")])
			return true;
	}
	return strstr(name, "_abi_") &&
	       isdigit((unsigned char)name[strlen(name) - 1]);
}

static const char *copy(struct shortener *out, const char *at, size_t size)
{
	size_t fitting = PSAMPLE_MIN(size, out->room - out->size);

	memcpy(out->text + out->size, at, fitting);
	out->size += fitting;
	out->text[out->size] = '\0';
	return at + size;
}

static void end_component(struct shortener *out)
{
	if (out->size == out->component ||
	    (out->component && is_inline_namespace(out->text + out->component)))
		out->size = out->component;
	else
		copy(out, "::", 2);
	out->component = out->size;
	out->text[out->size] = '\0';
}

/* What may follow parameters, and an ABI tag; returns its length, or 0. */
static size_t ornament_size(const char *at)
{
	static const char *const words[] = { " const", " volatile", " &&",
					     " &" };

	if (starts_with(at, "[abi:") && strchr(at, ']'))
		return (size_t)(strchr(at, ']') + 1 - at);
	for (size_t i = 0; i < PSAMPLE_COUNT(words); i++)
		if (starts_with(at, words[i]) &&
		    !isalpha((unsigned char)at[strlen(words[i])]))
			return strlen(words[i]);
	return 0;
}

static bool shorten(struct shortener *out, const char *at, const char *end,
		    unsigned nesting);

/* Rust's "<Type as Trait>::method" keeps its type. */
static const char *take_rust_type(struct shortener *out, const char *at,
				  unsigned nesting)
{
	const char *end = skip_group(at), *as = at + 1;

	if (!end || !starts_with(end, "::") || nesting == MAX_NESTING)
		return NULL;
	while (as && as < end - 1 && !starts_with(as, " as "))
		as = *as == '<' || *as == '(' ? skip_group(as) : as + 1;
	if (!as || as >= end)
		return NULL;
	/* Slices, tuples and functions have no name to shorten. */
	if (strchr("[(", at[1]) || starts_with(at + 1, "fn("))
		copy(out, at + 1, (size_t)(as - at - 1));
	else if (!shorten(out, at + 1, as, nesting + 1))
		return NULL;
	return end;
}

static bool shorten(struct shortener *out, const char *at, const char *end,
		    unsigned nesting)
{
	if (*at == '<')
		at = take_rust_type(out, at, nesting);
	for (const char *start = at; at && at < end;) {
		size_t size = ornament_size(at);

		if (size) {
			at += size;
		} else if (out->size == out->component && operator_size(at)) {
			at = copy(out, at, operator_size(at));
			at += starts_with(at, " <");
		} else if (starts_with(at, "::")) {
			end_component(out);
			at += 2;
		} else if (*at == '(' && at > start && at[-1] == '.') {
			return false; /* a Go method */
		} else if (*at == '<' || *at == '(') {
			at = skip_group(at);
		} else if (starts_with(at, " [clone ") || *at == '{') {
			at = copy(out, at,
				  *at == '{' ? strcspn(at, "(<}") :
					       (size_t)(end - at));
		} else if (*at == ' ' && strchr(at, '(') && !nesting) {
			out->size = out->component =
				0; /* that was the return type */
			at++;
		} else {
			at = copy(out, at, 1);
		}
	}
	return at;
}

const char *short_name(struct profile *profile, const char *name)
{
	struct shortener out = { .room = strlen(name) };

	if (!strpbrk(name, ":<("))
		return name;
	out.text = profile_alloc(profile, out.room + 1, 1);
	if (shorten(&out, name, name + out.room, 0) && out.size) {
		/* Rust's "function::<Type>" leaves its colons behind. */
		if (out.size == out.component && out.size > 2)
			out.size -= 2;
		name = profile_string(profile, out.text, out.size);
	}
	psample_free(&profile->memory, out.text);
	return name;
}

const char *short_name_of(struct profile *profile,
			  const struct function *function)
{
	if (function->unnamed || module_at(profile, function->module)->kind ==
					 PSAMPLE_KIND_ANONYMOUS)
		return function->name;
	return short_name(profile, function->name);
}

const char *after_scope(const char *name)
{
	for (const char *at = name; at && *at && !operator_size(at);) {
		if (starts_with(at, "::"))
			return at + 2;
		if (*at == '/' || starts_with(at, ".("))
			return at + 1;
		at = *at == '<' || *at == '(' ? skip_group(at) : at + 1;
		if (at && at > name && at[-1] == ')' && *at == '.')
			return at + 1;
	}
	return NULL;
}

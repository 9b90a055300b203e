# Joins api.h and the files in "parts" into one header.
#
# Each internal header is inlined where it is first included. Its prototypes are
# left out, since every function becomes static and most are defined before
# their first use; the comment on a prototype moves to the definition. What
# stands under "#ifndef PSAMPLE_IN_HEADER" is for the command, and is left out.

function emit(line)
{
	text[++nr_lines] = line
}

function function_name(line)
{
	return match(line, /psample_[a-z0-9_]+\(/) ? substr(line, RSTART, RLENGTH - 1) : ""
}

# Whether the line opens the prototype or the definition of a shared function.
function opens_function(line)
{
	return line ~ /^[a-z]/ && line !~ /^(static|typedef|extern) |[{=]/ &&
	       line !~ /^(struct|enum|union) [a-z0-9_]+;/
}

# Reads on to the ";" of a prototype, or the ")" before a body.
function read_signature(path, line,    more)
{
	while (line !~ (path ~ /h$/ ? ";$" : "[);]$") && (getline more <path) > 0)
		line = line "\n" more
	return line
}

function indent(width,    blanks)
{
	for (; width >= 8; width -= 8)
		blanks = blanks "\t"
	return blanks substr("       ", 1, width)
}

# Parameters that were lined up behind the parenthesis stay so.
function make_static(signature,    lines, count, i, shifted, tabs, spaces)
{
	count = split(signature, lines, "\n")
	signature = "static " lines[1]
	shifted = lines[1] ~ /\(./
	for (i = 2; i <= count; i++) {
		if (shifted) {
			tabs = gsub(/\t/, "", lines[i])
			spaces = match(lines[i], /[^ ]/) - 1
			lines[i] = indent(8 * tabs + spaces + 7) substr(lines[i], spaces + 1)
		}
		signature = signature "\n" lines[i]
	}
	return signature
}

# Takes back the comment that was just emitted, if there is one.
function take_comment(    comment)
{
	if (text[nr_lines] !~ /^(\/| )\*.*\/$|^ \*\/$/ || text[nr_lines] ~ /^\/\* ----/)
		return ""
	do
		comment = text[nr_lines] "\n" comment
	while (text[nr_lines--] !~ /^\/\*/)
	return comment
}

# Its lines as they stand inside a block.
function comment_body(comment)
{
	sub(/^\/\*(\n \*)?/, " *", comment)
	sub(/\n? \*\/\n$/, "\n", comment)
	return comment
}

function join_comments(first, second)
{
	return second ? "/*\n" comment_body(first) comment_body(second) " */\n" : first
}

function take_function(path, signature,    name)
{
	name = function_name(signature)
	if (signature ~ /;$/) {
		comment[name] = take_comment()
		prototype[name] = make_static(signature)
		emit("")
		dropped[nr_lines] = 1
		declared_at[name] = nr_lines
	} else if (name in prototype) {
		defined[name] = 1
		if (!(name in needs_prototype) && comment[name]) {
			emit(join_comments(comment[name], take_comment()) make_static(signature))
		} else {
			emit(make_static(signature))
		}
	} else {
		emit(signature)
	}
}

function note_uses(line,    name)
{
	if (line ~ /^[ \t]*\/?\*( |$)/)
		return
	while (match(line, /psample_[a-z0-9_]+/)) {
		name = substr(line, RSTART, RLENGTH)
		if (name in prototype && !(name in defined) &&
		    substr(line, 1, RSTART - 1) !~ /(struct|enum) $/)
			needs_prototype[name] = 1
		line = substr(line, RSTART + RLENGTH)
	}
}

# Returns whether the line is a directive that the joined header does without.
function drop_directive(line)
{
	if (line ~ /^#if/) {
		kind[++depth] = line ~ /^#ifndef PSAMPLE_[A-Z0-9_]+_H$/ ? "guard" : \
			line == "#ifndef PSAMPLE_IN_HEADER" ||
			(core_only && line == "#ifndef PSAMPLE_CORE") ? "cut" : "plain"
		cutting += kind[depth] == "cut"
		return cutting || kind[depth] == "guard"
	}
	if (line == "#else" && kind[depth] == "cut") {
		kind[depth] = "guard"
		cutting--
		return 1
	}
	if (line ~ /^#endif/) {
		cutting -= kind[depth] == "cut"
		return kind[depth--] != "plain" || cutting
	}
	return cutting || line ~ /^#define PSAMPLE_[A-Z0-9_]+_H$/ ||
	       (line ~ /^#include </ && kind[depth] != "plain" && included[line]++)
}

function inline(path,    line, folder, words, guarded)
{
	while (sub(/[^\/]+\/\.\.\//, "", path))
		;
	if (seen[path]++)
		return
	folder = path
	sub(/[^\/]*$/, "", folder)
	# What it includes comes first, so that each file stays in one piece.
	while ((getline line <path) > 0) {
		if (line == "#ifndef PSAMPLE_CORE" || line ~ /^#endif/)
			guarded = line ~ /^#if/
		if (split(line, words, "\"") != 3 || words[1] != "#include " || (guarded && core_only))
			continue
		if (guarded && !in_optional)
			emit("#ifndef PSAMPLE_CORE")
		inline(folder words[2])
		if (guarded && !in_optional)
			emit("#endif")
	}
	if (close(path)) {
		print "amalgamate: cannot read src/lib/" path >"/dev/stderr"
		exit failed = 1
	}
	emit("")
	emit("/* ---- src/lib/" path " ---- */")
	while ((getline line <path) > 0) {
		if (drop_directive(line) || line ~ /^#include "/)
			continue
		if (opens_function(line) && text[nr_lines] !~ /^(static|extern) [^(;]*$/) {
			take_function(path, read_signature(path, line))
			continue
		}
		note_uses(line)
		emit(line)
		if (match(line, /^#define [A-Za-z0-9_]+/))
			private[++nr_macros] = substr(line, 9, RLENGTH - 8)
	}
}

function print_lines(    i, name, last)
{
	for (name in needs_prototype) {
		text[declared_at[name]] = comment[name] prototype[name]
		delete dropped[declared_at[name]]
	}
	for (i = 1; i <= nr_lines; i++) {
		if (i in dropped || (text[i] == "" && (last == "" || last ~ /^\/\* ----/)))
			continue
		print last = text[i]
	}
}

BEGIN {
	seen["api.h"] = 1
}

# "= Title" opens a section of the core, and "+ Title" an optional one.
/^[=+] / {
	if (in_optional && !core_only)
		emit("#endif /* PSAMPLE_CORE */")
	in_optional = /^\+/
}

in_optional && core_only {
	next
}

/^[=+] / {
	contents = contents " *\t" ++nr_sections ". " substr($0, 3) "\n"
	emit("")
	emit("/* ==== " nr_sections ". " substr($0, 3) " ==== */")
	if (in_optional)
		emit("#ifndef PSAMPLE_CORE")
}

/^[a-z]/ {
	inline($1)
}

END {
	if (failed)
		exit 1
	print "/* Generated from src/lib by \"make\": edit there, not here. */"
	print "/* SPDX-License-Identifier: MIT. Copyright (c) 2026 the psample authors */"
	print "/*\n * Contents: the API and its manual, and then the implementation.\n *\n" contents " */"
	while ((getline line <"api.h") > 0)
		print line
	print "\n#if defined(PSAMPLE_IMPLEMENTATION) && !defined(PSAMPLE_IMPLEMENTED)"
	print "#define PSAMPLE_IMPLEMENTED"
	print_lines()
	print ""
	for (i = 1; i <= nr_macros; i++)
		if (!undefined[private[i]]++)
			print "#undef " private[i]
	print "#endif"
}

# shellcheck shell=sh
# Shared by the scripts in this folder, which set $boards to its path.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/psample

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# setting BOARD KEY: prints a value from the board's file.
setting() {
	[ -f "${boards:?}/$1.board" ] ||
		die "no board is called '$1': see $boards/*.board"
	sed -n "s/^$2 = //p" "$boards/$1.board"
}

# cached NAME FUNCTION: prints the path of a folder in the cache, which
# FUNCTION fills, from inside, the first time. Concurrent callers wait for the
# first, and a folder that was left half made is never used.
cached() {
	entry=$cache/$1
	if [ ! -d "$entry" ]; then
		mkdir -p "${entry%/*}"
		(
			flock 9
			[ ! -d "$entry" ] || exit 0
			rm -rf "$entry.new"
			mkdir "$entry.new"
			cd "$entry.new" || exit
			"$2" >&2
			mv "$entry.new" "$entry"
		) 9>"$entry.lock"
	fi
	echo "$entry"
}

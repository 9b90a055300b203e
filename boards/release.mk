# Installing, and the files of a release.
.PHONY: install uninstall dist release

PREFIX ?= /usr/local
BIN_DIR = $(DESTDIR)$(PREFIX)/bin
INCLUDE_DIR = $(DESTDIR)$(PREFIX)/include
MAN_DIR = $(DESTDIR)$(PREFIX)/share/man/man1
BOARDS_DIR = $(DESTDIR)$(PREFIX)/lib/psample

ifdef BINARY
# With BOARD, DESTDIR is the board's own root: the program is all that it needs.
install: $(BINARY)
	install -D -m 755 $(BINARY) "$(BIN_DIR)/psample"
else
install: all ## install under PREFIX, with the board binaries that are built
	install -D -m 755 $(PROGRAM) "$(BIN_DIR)/psample"
	install -D -m 644 psample.h "$(INCLUDE_DIR)/psample.h"
	install -D -m 644 docs/psample.1 "$(MAN_DIR)/psample.1"
	@for binary in $(BOARDS:%=%/psample) $(BOARDS:%=%/psample-mini); do \
		[ ! -f build/$$binary ] || \
		install -vD -m 755 build/$$binary "$(BOARDS_DIR)/$$binary" || exit; \
	done
endif

uninstall: ## undo install
	rm -f "$(BIN_DIR)/psample" "$(INCLUDE_DIR)/psample.h" "$(MAN_DIR)/psample.1"
	rm -rf "$(BOARDS_DIR)"

DIST := psample-$(VERSION)
DIST_FILES := Makefile cli.c psample.h LICENSE src boards docs tests \
	$(wildcard *.md examples .ci .clang-* .gitignore)
# The last commit's time; in an unpacked archive, every file has that time.
SOURCE_DATE_EPOCH ?= $(shell [ -e .git ] && git log -1 --format=%ct || \
	date -r Makefile +%s)

dist: psample.h ## write the source archive, build/psample-VERSION.tar.gz
	@mkdir -p build
	tar -cf build/$(DIST).tar --format=ustar --sort=name --owner=0 --group=0 \
		--numeric-owner --mode=u+w,go=u,go-w --mtime=@$(SOURCE_DATE_EPOCH) \
		--exclude=__pycache__ --transform='s,^,$(DIST)/,S' \
		$(sort $(DIST_FILES))
	gzip -9nf build/$(DIST).tar

release: dist boards core ## put the archive, all binaries and checksums in build/release
	rm -rf build/release
	mkdir build/release
	cp build/$(DIST).tar.gz psample.h build/release
	cp build/core/psample.h build/release/psample-core.h
	@for board in $(BOARDS); do \
		cp build/$$board/psample build/release/$(DIST)-$$board && \
		cp build/$$board/psample-mini build/release/$(DIST)-$$board-mini || \
		exit; \
	done
	cd build/release && LC_ALL=C sh -c 'sha256sum psample*' >SHA256SUMS

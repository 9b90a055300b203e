/* A line on the terminal, once finding names has taken a second. */
#ifndef NAMES_PROGRESS_H
#define NAMES_PROGRESS_H

/* Cheap enough to call often. A @total of 0 is not known. */
void progress_show(const char *job, unsigned done, unsigned total);

/* Erases it, before anything else is printed. */
void progress_hide(void);

#endif

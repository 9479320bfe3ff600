CFLAGS = -O2 -g -Wall -Wextra

words: words.c

.PHONY: test
test: words
	python3 check.py

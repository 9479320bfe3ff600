/* Prints the words of its input, the most frequent first. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WORDS = 4096, MAX_LETTERS = 63 };

static struct entry {
  char word[MAX_LETTERS + 1];
  long count;
} entries[MAX_WORDS];
static size_t used;

static void add(const char* word) {
  size_t i = 0;
  while (i < used && strcmp(entries[i].word, word) != 0) ++i;
  if (i == MAX_WORDS) {
    fputs("words: too many different words\n", stderr);
    exit(1);
  }
  if (i == used) strcpy(entries[used++].word, word);
  ++entries[i].count;
}

static int by_count(const void* left, const void* right) {
  const struct entry *a = left, *b = right;
  if (a->count != b->count) return a->count < b->count ? 1 : -1;
  return strcmp(a->word, b->word);
}

int main(void) {
  char word[MAX_LETTERS + 1];
  size_t length = 0;
  int c;
  do {
    c = getchar();
    if (isalpha(c)) {
      if (length < MAX_LETTERS) word[length++] = (char)c;
    } else if (length > 0) {
      word[length] = '\0';
      add(word);
      length = 0;
    }
  } while (c != EOF);
  qsort(entries, used, sizeof *entries, by_count);
  for (size_t i = 0; i < used; ++i) printf("%ld %s\n", entries[i].count, entries[i].word);
  return 0;
}

#include <stdio.h>

double median(const int *sorted, int count);

static int check(const char *name, double got, double wanted) {
  printf("%s: %s\n", name, got == wanted ? "ok" : "FAILED");
  return got != wanted;
}

int main(void) {
  const int numbers[] = {1, 2, 3, 10};
  int failures = check("odd", median(numbers, 3), 2);
  failures += check("even", median(numbers, 4), 2.5);
  return failures;
}

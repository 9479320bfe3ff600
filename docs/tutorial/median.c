// The middle value of `count` sorted numbers.
double median(const int *sorted, int count) {
  int middle = count / 2;
  return sorted[middle];
}

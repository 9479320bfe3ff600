test:
	@cc -o /tmp/check check.c median.c
	@/tmp/check

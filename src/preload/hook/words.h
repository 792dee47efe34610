// Lists of integer arguments, for functions that pass theirs on: WORDS_2(DECLARED),
// WORDS_2(PASSED).
#pragma once

#define WORDS_1(X) X(a)
#define WORDS_2(X) WORDS_1(X), X(b)
#define WORDS_3(X) WORDS_2(X), X(c)
#define WORDS_4(X) WORDS_3(X), X(d)
#define WORDS_5(X) WORDS_4(X), X(e)
#define WORDS_6(X) WORDS_5(X), X(f)
#define WORDS_7(X) WORDS_6(X), X(g)
#define WORDS_11(X) WORDS_7(X), X(h), X(i), X(j), X(k)
#define DECLARED(word) uint64_t word
#define PASSED(word) word

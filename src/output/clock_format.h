// How far the clocks of merged traces may differ, for `cutrace merge`.
#pragma once

#include "rewrite/clocks.h"

#include <stdio.h>

void print_clocks_text(FILE *out, const struct clocks *clocks);
void print_clocks_json(FILE *out, const struct clocks *clocks);

// The steps around a call that releases one object, and the reports of those that are mistaken.
#pragma once

#include "preload/sources/source.h"

void frees_before(struct observed_call *observed);
void frees_after(struct observed_call *observed);

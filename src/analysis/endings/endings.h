// The findings that say how a job ended. They cost no time, and come before all that do.
#pragma once

#include "analysis/findings/findings.h"
#include "analysis/hang/hang.h"

// In a later pass's `end` than the hang's, and after the other rules.
void endings_conclude(const struct hang *hang, const struct model *model, struct buffer *findings);
// For the job as a whole. It returns the finding, or NULL.
struct finding *endings_add_stall(const struct diagnosis *diagnosis, struct buffer *findings);

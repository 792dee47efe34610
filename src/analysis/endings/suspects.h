// Ranks the work that may have caused a device's fault. The order is a guess, from what each
// operation is and from how often its like had completed.
#pragma once

#include "analysis/endings/core.h"
#include "analysis/endings/failures.h"
#include "analysis/findings/findings.h"

// Sets the finding's suspects, and returns the first one's stack or NULL. With `exact`, which may
// be NULL, only launches of that kernel count.
const struct stack *suspects_rank(const struct failures *failures, const struct model *model,
                                  const struct core_kernel *exact, struct finding *finding);

// Only a cuDLA device in hybrid mode runs its tasks in a CUDA stream. Any calling thread may call.
#pragma once

#include "preload/session/observer.h"

void dla_tasks_after_creating_device(struct observed_call *observed);
void dla_tasks_forget_device(struct observed_call *observed);
void dla_tasks_before_submitting(struct observed_call *observed);

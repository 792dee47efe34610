// Lets programs that are built with a sanitizer run as they do without cutrace.
#pragma once

// At start-up.
void sanitizers_keep_out(void);

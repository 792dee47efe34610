// The two routes by which a program asks for a function by name: dlsym and cuGetProcAddress.
// Both return what they would have without cutrace, except that a driver's function is wrapped.
#pragma once

// Binds the exported stubs through RTLD_NEXT, if the program was linked with the driver.
void lookup_bind_at_startup(void);

// Opens an address in the desktop's browser, if there is a desktop.
#pragma once

// Other users can read a command line, so the address goes in a private file that leads to it.
// Returns that file's name, or NULL.
char *browser_open(const char *url);
// Removes the file, and frees the name.
void browser_forget(char *path);

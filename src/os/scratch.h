// Temporary files with no name, which vanish when they are closed or the process ends, however it ends.
#pragma once

#include "os/file.h"

const char *scratch_folder(void); // $TMPDIR, or else /tmp
FILE *scratch_file_open(void);    // to write and read. NULL and an error if it can't be made

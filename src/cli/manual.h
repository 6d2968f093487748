// The man page, written from the commands' own flags.
#pragma once

void print_manual(void); // in roff

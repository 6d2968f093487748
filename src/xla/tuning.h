// The settings and compiler flags that each kind of chip needs, whether it is present or only planned for.
#pragma once

#include "os/file.h"
#include "xla/client.h"

// Sets what follows from the kind of chip, such as the precision and the attention kernel. Set `chip` or `capability`
// first.
void xla_adapt_to_chip(Xla *xla, XlaOptions options);
void xla_free_settings(Xla *xla); // the members that a real device and a planned one both have

// Adds the compiler's flags for this graph on this device, each as "name=value".
void add_compiler_flags(const Xla *xla, const Graph *graph, Strings *flags);

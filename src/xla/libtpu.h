// Looks for a TPU in this machine, and sets the environment for libtpu, which is the TPU's PJRT plugin. This file needs
// no plugin.
#pragma once

#include <stdbool.h>

bool is_tpu_pci_id(long vendor, long device);
bool tpu_is_attached(void);

// Call it before loading libtpu. With no chip in use, libtpu would otherwise ask a cloud metadata server for ever.
// `uses_chip` is false if it will only compile.
void prepare_libtpu(bool uses_chip);

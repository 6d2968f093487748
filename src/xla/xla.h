// The back end that runs graphs with XLA, the compiler behind JAX, on TPUs, GPUs and CPUs.
//
// A graph is printed as StableHLO, XLA's input language (stablehlo.h). A plugin, which is a shared library with the
// compiler and the runtime for one kind of chip, then compiles and runs that text. PJRT is the C interface that all
// plugins have (pjrt.h).
//
// Every chip runs its own copy of each program, called a replica, much as every rank does under PyTorch's DDP. Here one
// process drives all the chips of its host. A pod is several hosts whose TPUs are wired together.
#pragma once

#include "graph/device.h"
#include "xla/estimate/chips.h"
#include "xla/estimate/gpus.h"
#include "xla/libtpu.h"
#include "xla/options.h"

Device *xla_open(XlaOptions options);

// A planned device stands for chips that this machine doesn't have. Its programs compile, and come with estimates of
// their time and memory, but cannot run. Open it before any other XLA device, and before starting threads: planning for
// TPUs forks.
Device *xla_plan_for_tpus(XlaOptions options, TpuSlice slice);
Device *xla_plan_for_gpus(XlaOptions options, GpuMachine machine);

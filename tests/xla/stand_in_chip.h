#pragma once

#include <pjrt_c_api.h>

void pretend_to_be_a_chip(PJRT_Api *api, const PJRT_Api *real_api);

// Sliding windows in config.json. sliding_window is their size, which counts the query where ours does not, and
// layer_types lists the layers that have one. Without that list, each family has its own rule.
#pragma once

#include "model/config.h"

// What a family takes where config.json is silent.
typedef struct {
    int64_t size;            // 0 for no window
    bool slides[MAX_LAYERS]; // for each layer, if there is a window
    bool has_switch;         // there is none unless use_sliding_window is true
} WindowDefaults;

// These come after read_common_config and write_common_config.
bool read_windows(const json_t *config_json, const WindowDefaults *defaults, Config *config);
void write_windows(const Config *config, json_t *config_json);
void write_switched_windows(const Config *config, json_t *config_json); // nothing, if no layer has a window

// Qwen's rule: the layers from max_window_layers on have the window.
bool read_qwen_windows(const json_t *config_json, Config *config);

// For a family that has no windows.
bool check_no_windows(const json_t *config_json, const Config *config);

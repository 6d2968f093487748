// Makes XLA's CPU plugin look like an accelerator, so that the programs written for one can run.
//   $STAND_IN_KIND         its name, such as "TPU v5 lite"
//   $STAND_IN_CAPABILITY   a GPU's, such as 9.0
//   $STAND_IN_DEVICES      how many there are; by default 1
//   $STAND_IN_ERRORS       by how many units in the last place its f32 tanh, log, exp, sigmoid and division are
//                          always off
//   $STAND_IN_LOG          a file that gets a line for each client option, compiler option and upload
#include "stand_in_chip.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INEXACT_OPS = 5 };

static const PJRT_Api *real;

static FILE *open_log(void) {
    const char *path = getenv("STAND_IN_LOG");
    return fopen(path ? path : "/dev/null", "a");
}

static PJRT_Error *create_client(PJRT_Client_Create_Args *arguments) {
    FILE *log = open_log();
    for (size_t i = 0; i < arguments->num_options; i++) {
        const PJRT_NamedValue *option = &arguments->create_options[i];
        if (option->type == PJRT_NamedValue_kBool) fprintf(log, "option %s=%d\n", option->name, option->bool_value);
    }
    fclose(log);
    const char *devices = getenv("STAND_IN_DEVICES");
    PJRT_NamedValue count = {PJRT_NamedValue_STRUCT_SIZE,
                             .name = "cpu_device_count",
                             .name_size = 16,
                             .type = PJRT_NamedValue_kInt64,
                             .int64_value = devices ? strtol(devices, NULL, 10) : 1,
                             .value_size = 1};
    arguments->create_options = &count;
    arguments->num_options = 1;
    return real->PJRT_Client_Create(arguments);
}

static PJRT_Error *kind(PJRT_DeviceDescription_Kind_Args *arguments) {
    const char *name = getenv("STAND_IN_KIND");
    arguments->device_kind = name ? name : "";
    arguments->device_kind_size = strlen(arguments->device_kind);
    return NULL;
}

static PJRT_Error *attributes(PJRT_DeviceDescription_Attributes_Args *arguments) {
    static PJRT_NamedValue capability = {PJRT_NamedValue_STRUCT_SIZE, .name = "compute_capability", .name_size = 18,
                                         .type = PJRT_NamedValue_kString};
    capability.string_value = getenv("STAND_IN_CAPABILITY");
    capability.value_size = capability.string_value ? strlen(capability.string_value) : 0;
    arguments->attributes = &capability;
    arguments->num_attributes = capability.string_value != NULL;
    return NULL;
}

static PJRT_Error *upload(PJRT_Client_BufferFromHostBuffer_Args *arguments) {
    long long count = 1;
    for (size_t i = 0; i < arguments->num_dims; i++) count *= arguments->dims[i];
    FILE *log = open_log();
    fprintf(log, "upload %lld\n", count);
    fclose(log);
    return real->PJRT_Client_BufferFromHostBuffer(arguments);
}

// "%v7 = stablehlo.tanh ... -> T" becomes that op under another name, and its product with a factor.
static void print_inexactly(FILE *out, const char *line, const double *ulps) {
    static const char *const ops[INEXACT_OPS] = {"stablehlo.tanh ", "stablehlo.log ", "stablehlo.exponential ",
                                                 "stablehlo.logistic ", "stablehlo.divide "};
    for (int i = 0; i < INEXACT_OPS; i++) {
        if (ulps[i] == 0 || !strstr(line, ops[i]) || !strstr(line, "f32>")) continue;
        int name = (int)strcspn(line, " ");
        const char *type = strrchr(line, ' ') + 1;
        fprintf(out, "%.*s_exact%s\n", name, line, line + name);
        fprintf(out, "%.*s_factor = stablehlo.constant dense<%.9e> : %s\n", name, line, 1 + ulps[i] * FLT_EPSILON,
                type);
        fprintf(out, "%.*s = stablehlo.multiply %.*s_exact, %.*s_factor : %s\n", name, line, name, line, name, line,
                type);
        return;
    }
    fprintf(out, "%s\n", line);
}

static PJRT_Error *compile(PJRT_Client_Compile_Args *arguments) {
    FILE *log = open_log();
    fputs("compile ", log);
    for (size_t i = 0; i < arguments->compile_options_size; i++)
        fputc(arguments->compile_options[i] > ' ' ? arguments->compile_options[i] : ' ', log);
    fputc('\n', log);
    fclose(log);

    double ulps[INEXACT_OPS] = {0};
    char *errors = getenv("STAND_IN_ERRORS");
    for (int i = 0; i < INEXACT_OPS && errors; i++) ulps[i] = strtod(errors, &errors);
    PJRT_Program program = *arguments->program;
    char *text = strndup(program.code, program.code_size), *rest = text;
    FILE *out = open_memstream(&program.code, &program.code_size);
    for (const char *line; (line = strsep(&rest, "\n"));) print_inexactly(out, line, ulps);
    fclose(out);
    arguments->program = &program;
    PJRT_Error *error = real->PJRT_Client_Compile(arguments);
    arguments->program = NULL;
    free(program.code);
    free(text);
    return error;
}

void pretend_to_be_a_chip(PJRT_Api *api, const PJRT_Api *real_api) {
    real = real_api;
    api->PJRT_Client_Create = create_client;
    api->PJRT_DeviceDescription_Kind = kind;
    api->PJRT_DeviceDescription_Attributes = attributes;
    api->PJRT_Client_BufferFromHostBuffer = upload;
    api->PJRT_Client_Compile = compile;
}

// Fetches just the files that a model needs from its repository on Hugging Face.
#pragma once

char *download_model(const char *name); // the folder that then holds them; NULL and an error if it cannot

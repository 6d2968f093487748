// Line charts over training steps, written as SVG into an HTML page. The page's style sheet gives the colours.
#pragma once

#include "base/text.h"

enum { CHART_COLOURS = 8 };

typedef struct {
    double x, y;
} Point;

typedef struct {
    const char *name;
    int colour;          // gives it the CSS class c0, c1, ..., which repeat after CHART_COLOURS
    ARRAY(Point) points; // in order of x
} Curve;

void add_chart(Text *page, const char *title, const Curve *curves, size_t count); // nothing, if there are no points
void add_escaped(Text *page, const char *text);                                   // made safe for HTML
void add_escaped_slice(Text *page, Slice text);
void add_compact(Text *page, double value); // 0.25, 12.5k, 1.38B

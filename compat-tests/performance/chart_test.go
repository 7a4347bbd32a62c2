//go:build verify && linux

package performance

import (
	"image/color"
	"math"
	"os"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// ranges places a bar's whiskers.
type ranges struct {
	plotter.XYs
	plotter.XErrors
}

// chart draws each line that has a ratio and a goal for it, and reports whether there was one.
// Whiskers run from TwinMQ's best round over the other side's worst to the reverse.
func (r results) chart(path, axis string, lines []line) (drawn bool, err error) {
	var names []string
	var ratios plotter.Values
	var whiskers ranges
	var goals, floors plotter.XYs
	var labels plotter.XYLabels
	widest := 1.0
	for _, l := range slices.Backward(lines) {
		ratio, y := r.ratio(l, l.own), float64(len(names))
		if math.IsNaN(ratio) || math.IsInf(ratio, 0) || l.maxRatio == 0 {
			continue
		}
		own, base := r.values(l, l.own), r.values(l, l.base)
		least, most := slices.Min(own)/slices.Max(base), slices.Max(own)/slices.Min(base)
		figure, _, _ := strings.Cut(l.figure, ",")
		label := number(ratio)
		if r[l.row][l.base].Capped {
			label += ", warm-up capped"
		}
		if r.apart(l) {
			label += ", not alternated"
		}
		names, ratios = append(names, l.title+": "+figure), append(ratios, ratio)
		whiskers.XYs = append(whiskers.XYs, plotter.XY{X: ratio, Y: y})
		whiskers.XErrors = append(whiskers.XErrors, struct{ Low, High float64 }{ratio - least, most - ratio})
		goals = append(goals, plotter.XY{X: l.maxRatio, Y: y})
		end := max(most, l.maxRatio)
		if floor := r.ratio(l, l.floor); !math.IsNaN(floor) {
			floors, end = append(floors, plotter.XY{X: floor, Y: y}), max(end, floor)
		}
		labels.XYs, labels.Labels, widest = append(labels.XYs, plotter.XY{X: end, Y: y}), append(labels.Labels, label), max(widest, end)
	}
	if len(names) == 0 {
		return false, nil
	}

	p := plot.New()
	bars, err := plotter.NewBarChart(ratios, 12)
	if err != nil {
		return false, err
	}
	bars.Horizontal, bars.Color, bars.LineStyle.Width = true, color.RGBA{R: 0x56, G: 0xb4, B: 0xe9, A: 0xff}, 0
	errorBars, err := plotter.NewXErrorBars(whiskers)
	if err != nil {
		return false, err
	}
	texts, err := plotter.NewLabels(labels)
	if err != nil {
		return false, err
	}
	texts.Offset = vg.Point{X: 7, Y: -3}
	goalMarks := &plotter.Scatter{XYs: goals, GlyphStyle: draw.GlyphStyle{Color: color.RGBA{R: 0xd5, G: 0x5e, A: 0xff}, Radius: 3.5, Shape: draw.PyramidGlyph{}}}
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = nil, color.Gray{Y: 0xdd}
	p.Add(grid, bars, errorBars, goalMarks, texts)
	p.Legend.Add(twinMQ, bars)
	p.Legend.Add("goal", goalMarks)
	if len(floors) > 0 {
		floorMarks := &plotter.Scatter{XYs: floors, GlyphStyle: draw.GlyphStyle{Color: color.Black, Radius: 3, Shape: draw.RingGlyph{}}}
		p.Add(floorMarks)
		p.Legend.Add("bare server", floorMarks)
	}
	p.NominalY(names...)
	p.X.Label.Text, p.X.Min, p.X.Max, p.Legend.Top = axis, 0, 1.2*widest, true
	p.Y.Min, p.Y.Max = -0.5, float64(len(names))+1.5 // with room for the legend
	var ticks plot.ConstantTicks
	for value := 0.0; value <= p.X.Max; value += math.Ceil(widest/3) / 2 {
		ticks = append(ticks, plot.Tick{Value: value, Label: number(value)})
	}
	p.X.Tick.Marker = ticks
	p.Add(&plotter.Line{XYs: plotter.XYs{{X: 1, Y: p.Y.Min}, {X: 1, Y: p.Y.Max}}, LineStyle: draw.LineStyle{Color: color.Black, Width: 0.5, Dashes: []vg.Length{3, 3}}})
	return true, saveChart(p, vg.Length(90+20*len(names)), path)
}

// saveChart names the fonts that have the widths for which the text was placed, since few readers have the first.
func saveChart(p *plot.Plot, height vg.Length, path string) error {
	picture, err := p.WriterTo(720, height, "svg")
	if err != nil {
		return err
	}
	var text strings.Builder
	if _, err := picture.WriteTo(&text); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(strings.ReplaceAll(text.String(), "Liberation Serif", "Liberation Serif,Times New Roman,Times,serif")), 0o600)
}

//go:build integration

package stock_test

import "testing"

// A missing glyph gives a warning, and the same empty box for every character.
const plots = `
import io
import matplotlib.pyplot as plt
import seaborn

def draw(title, kind="png"):
    figure, axes = plt.subplots(figsize=(2, 1))
    axes.set_title(title)
    picture = io.BytesIO()
    figure.savefig(picture, format=kind)
    plt.close(figure)
    return picture.getvalue()

for style in (plt.rcdefaults, lambda: plt.rc("font", family="serif"), seaborn.set_theme):
    style()
    print(len({draw(title) for title in ("売上", "销售", "매출", "かな")}))
print(draw("Sales 売上", "pdf")[:4].decode(), draw("Sales 売上", "svg")[:5].decode())`

const spreadsheets = `
import io, pandas
frame = pandas.DataFrame({"売上": [1, 2]})
frame.to_excel("default.xlsx", index=False)
frame.to_excel("openpyxl.xlsx", index=False, engine="openpyxl")
frame.to_excel("open.ods", index=False)
frame.style.highlight_max().to_excel("styled.xlsx", index=False)
print(*(pandas.read_excel(name).equals(frame) for name in ("default.xlsx", "openpyxl.xlsx", "open.ods", "styled.xlsx")))
print(pandas.read_html(io.StringIO(frame.to_html(index=False)))[0].equals(frame), frame.to_markdown().count("|"))`

const model = `
import requests, tqdm, xlrd, yaml
from sklearn.linear_model import LinearRegression
print(round(LinearRegression().fit([[1], [2]], [2, 4]).predict([[21]])[0]))`

func TestTheDataImageDoesAnAnalystsWork(t *testing.T) {
	t.Parallel()
	perform(t, locked(t, data),
		task{"plots in Chinese, Japanese and Korean", python(plots), "4\n4\n4\n%PDF <?xml"},
		task{"spreadsheets", python(spreadsheets), "True True True True\nTrue 12"},
		task{"a time zone", python(`import pandas; print(pandas.Timestamp(0, tz="US/Eastern").hour)`), "19"},
		task{"a model", python(model), "42"},
	)
}

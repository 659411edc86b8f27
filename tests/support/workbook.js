// The smallest Excel workbook that holds a table.

import { zipSync } from "fflate";

const TYPES = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

const link = (kind, target) => `<Relationships><Relationship Id="a" Type="${TYPES}/${kind}" Target="${target}"/></Relationships>`;
const cell = (value) => (typeof value === "number" ? `<c><v>${value}</v></c>` : `<c t="inlineStr"><is><t>${value}</t></is></c>`);

/** An `.xlsx` of rows of numbers, and of texts with no markup in them. */
export function workbook(rows) {
  const cells = rows.map((row, index) => `<row r="${index + 1}">${row.map(cell).join("")}</row>`).join("");
  const parts = Object.entries({
    "_rels/.rels": link("officeDocument", "xl/workbook.xml"),
    "xl/_rels/workbook.xml.rels": link("worksheet", "worksheets/a.xml"),
    "xl/workbook.xml": `<workbook xmlns:r="${TYPES}"><sheets><sheet name="One" r:id="a"/></sheets></workbook>`,
    "xl/worksheets/a.xml": `<worksheet><sheetData>${cells}</sheetData></worksheet>`,
  });
  return Buffer.from(zipSync(Object.fromEntries(parts.map(([name, xml]) => [name, Buffer.from(xml)])), { level: 1 }));
}

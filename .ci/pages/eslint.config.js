import js from "@eslint/js";
import globals from "globals";

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  js.configs.recommended,
  { languageOptions: { globals: globals.browser } },
  { files: [".ci/**"], languageOptions: { globals: globals.node } },
  {
    files: ["reports/**"],
    rules: {
      "no-restricted-properties": ["error", ...MARKUP.map((property) => ({ property, message: "Data stays text." }))],
    },
  },
];

import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { languageOptions: { globals: globals.node }, ignores: ["www/**"] },
  // Tests and benchmarks hand functions to pages, so they use a browser's names too.
  { files: ["www/**", "tests/**", "bench/**", "crates/webrtc/examples/*/page.js"], languageOptions: { globals: globals.browser } },
];
